# The best setting is soft-gaussian NMS with sigma 0.7, score above 0.61. On 30 held-out images its F1 is 0.910, above the default's 0.870 (+0.040, 95% interval +0.016 to +0.067).
score_threshold: 0.61
nms: soft-gaussian
nms_sigma: 0.7
agnostic_nms: false
multi_label: true
max_boxes: 300
clip: true
