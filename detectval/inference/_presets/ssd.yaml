# SSD and EfficientDet-Lite from TensorFlow. Pixels run from -1 to 1; a uint8 input gets them as 0 to 255.
head: ssd
resize: stretch
input_size: 300
channel_order: rgb
divisor: 1
mean: 127.5
std: 127.5
clip: true
