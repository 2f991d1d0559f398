# Roboflow's rf-detr: RT-DETR's decoding, on images with ImageNet's mean and std.
head: rt-detr
resize: stretch
channel_order: rgb
divisor: 255
mean: [0.485, 0.456, 0.406]
std: [0.229, 0.224, 0.225]
multi_label: true
clip: false
