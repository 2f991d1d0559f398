# YOLOv3, v5 and v7, with anchors: (batch, boxes, 5 + classes), decoded to pixels.
#   detectval run model.onnx instances.json --config configs/models/yolov5.yaml
head: yolov5
preprocessing: ultralytics
channel_order: rgb
divisor: 255
nms: greedy
nms_iou: 0.7
max_boxes: 300
clip: true
