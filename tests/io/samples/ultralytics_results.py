from tests.io.samples import stem


def detections(scene):
    def record(box):
        corners = dict(zip(("x1", "y1", "x2", "y2"), box.xyxy, strict=True))
        return {"name": box.name, "class": box.number, "confidence": box.score, "box": corners}

    return "found", {
        f"found/{stem(image)}.json": list(map(record, scene.on(image))) for image in scene.images
    }
