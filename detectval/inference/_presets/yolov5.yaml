# The validation settings of the YOLOv5 repository's own val.py, which differ from Ultralytics' later ones.
head: yolov5
preprocessing: ultralytics
resize: letterbox
interpolation: area
channel_order: rgb
divisor: 255
mean: 0
std: 1
nms_iou: 0.6
clip: true
