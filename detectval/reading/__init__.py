"""Decides, once, what an input means. None of it is public but the two readers, which `io` offers.

`formats` gives the numbers as they are written. Each question about them has a few named answers, which
`_decisions.settle` takes from the user, the file, the evidence or the format's convention, in that order.

| file | question |
| --- | --- |
| `_files` | the format, and the options of the two readers |
| `_truth`, `_detections` | the order in which the others are asked |
| `_boxes`, `_scales` | a box's layout and unit |
| `_classes`, `_numbering`, `_model_classes` | which of the truth's classes a detection has |
| `_images` | which of the truth's images it is on |
| `_frames`, `_tracks`, `_video` | which frame of which video an image is, and a tracker's row is on |
| `_iou_type` | which shape is scored |
| `_corrections` | which objects the explorer's marks are about |
| `_overlaps` | the evidence: a sample of overlaps with the truth |
"""
