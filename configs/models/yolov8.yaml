# YOLOv8, v9, 11, 12 and the "yolov5u" models: (batch, 4 + classes, boxes).
#   detectval run model.onnx instances.json --config configs/models/yolov8.yaml
head: yolov8
preprocessing: ultralytics
channel_order: rgb
divisor: 255
nms: greedy
nms_iou: 0.7
max_boxes: 300
clip: true
# input_size: 640x384          # width x height, for an export with dynamic shapes
# model_names: [cat, dog]      # or a file; for an export without metadata
