# RT-DETR and D-FINE.
head: rt-detr
resize: stretch
input_size: 640
channel_order: rgb
divisor: 255
mean: 0
std: 1
multi_label: true
clip: false
