# NanoDet, before NanoDet-Plus.
head: nanodet
preprocessing: centred
resize: letterbox
pad_value: 0
channel_order: bgr
divisor: 1
mean: [123.675, 116.28, 103.53]  # red, green and blue, whatever the channel order
std: [58.395, 57.12, 57.375]
nms_iou: 0.6
clip: true
