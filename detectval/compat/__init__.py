"""`COCO` and `COCOeval` that replace those of pycocotools with one changed import."""
