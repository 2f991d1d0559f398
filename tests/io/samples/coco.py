from tests.support.datasets import coco


def truth(scene):
    objects = [(scene.images.index(box.image) + 1, box.number + 1, box.xywh) for box in scene.boxes]
    content = coco(dict(enumerate(scene.images, 1)), dict(enumerate(scene.names, 1)), objects)
    return "instances.json", {"instances.json": content}


def detections(scene):
    records = [
        {
            "image_id": scene.images.index(box.image) + 1,
            "category_id": box.number + 1,
            "bbox": box.xywh,
            "score": box.score,
        }
        for box in scene.boxes
    ]
    return "results.json", {"results.json": records}
