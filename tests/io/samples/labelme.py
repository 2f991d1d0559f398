from tests.io.samples import HEIGHT, WIDTH, stem


def _files(scene, extra):
    def shape(box):
        points = [box.xyxy[2:], box.xyxy[:2]]
        return {
            "label": box.name,
            "points": points,
            "group_id": None,
            "shape_type": "rectangle",
            **extra(box),
        }

    return "labels", {
        f"labels/{stem(image)}.json": {"version": "5.4.1", "shapes": list(map(shape, scene.on(image)))}
        | {"imagePath": f"..\\images\\{image}", "imageData": None, "imageHeight": HEIGHT, "imageWidth": WIDTH}
        for image in scene.images
    }


def truth(scene):
    return _files(scene, lambda box: {})


def detections(scene):
    return _files(scene, lambda box: {"score": box.score})
