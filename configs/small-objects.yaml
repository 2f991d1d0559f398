# Scoring for many small objects, as in aerial views:
#   detectval eval TRUTH DETECTIONS --config configs/small-objects.yaml
# Every key is one of the command's flags.
protocol: coco
iou: [0.25, 0.5, 0.75]
max_dets: [1, 100, 1000]
area_ranges: # square pixels; both bounds are inclusive
  tiny: [0, 256]
  small: [256, 1024]
