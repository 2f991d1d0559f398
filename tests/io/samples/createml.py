def _files(scene, extra):
    def record(box):
        centre = {"x": box.x + box.w / 2, "y": box.y + box.h / 2}
        return {"label": box.name, "coordinates": centre | {"width": box.w, "height": box.h}, **extra(box)}

    images = [{"image": image, "annotations": list(map(record, scene.on(image)))} for image in scene.images]
    return "_annotations.createml.json", {"_annotations.createml.json": images}


def truth(scene):
    return _files(scene, lambda box: {})


def detections(scene):
    return _files(scene, lambda box: {"confidence": box.score})
