# YOLOX: (batch, cells, 5 + classes), not decoded. For an export that decodes, set `head: yolov5`.
#   detectval run model.onnx instances.json --config configs/models/yolox.yaml
head: yolox
preprocessing: yolox
channel_order: bgr
divisor: 1
nms: greedy
nms_iou: 0.65
multi_label: false
max_boxes: 300
clip: false
# model_names: classes.txt     # YOLOX exports carry no names
