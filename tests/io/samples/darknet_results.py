def detections(scene):
    def record(box):
        sides = dict(zip(("center_x", "center_y", "width", "height"), box.fractions, strict=True))
        return {
            "class_id": box.number,
            "name": box.name,
            "relative_coordinates": sides,
            "confidence": box.score,
        }

    frames = [
        {"frame_id": number, "filename": f"data/obj/{image}", "objects": list(map(record, scene.on(image)))}
        for number, image in enumerate(scene.images, 1)
    ]
    return "result.json", {"result.json": frames}
