# A CI gate: the command exits with 1 unless every line holds.
#   detectval eval TRUTH DETECTIONS --config configs/gate.yaml
require:
  - AP>=0.35
  - AP50>=0.55
