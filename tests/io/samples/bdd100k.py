def _files(scene, extra):
    def label(box):
        corners = dict(zip(("x1", "y1", "x2", "y2"), box.xyxy, strict=True))
        return {"id": "0", "category": box.name, "box2d": corners, **extra(box)}

    frames = [{"name": image, "labels": list(map(label, scene.on(image)))} for image in scene.images]
    return "det_val.json", {"det_val.json": frames}


def truth(scene):
    return _files(scene, lambda box: {"attributes": {"occluded": True}})


def detections(scene):
    return _files(scene, lambda box: {"score": box.score})
