# Ultralytics' classifiers: the short side is resized to the input, and the centre is cut out.
head: classifier
resize: crop
interpolation: area
input_size: 224
channel_order: rgb
divisor: 255
mean: 0
std: 1
