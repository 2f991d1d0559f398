# YOLOv10 and 26 without NMS, and exports with NMS inside: (batch, boxes, 6).
#   detectval run model.onnx instances.json --config configs/models/end2end.yaml
head: end2end
preprocessing: ultralytics
channel_order: rgb
divisor: 255
max_boxes: 300
clip: true
