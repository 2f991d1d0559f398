from tests.io.samples import HEIGHT, WIDTH


def _files(scene, key, extra):
    def result(box):
        shares = {"x": box.x / WIDTH, "y": box.y / HEIGHT, "width": box.w / WIDTH, "height": box.h / HEIGHT}
        value = {name: share * 100 for name, share in shares.items()} | {"rectanglelabels": [box.name]}
        return {"from_name": "label", "type": "rectanglelabels", "value": value, **extra(box)}

    tasks = [
        {
            key: [{"result": list(map(result, scene.on(image)))}],
            "data": {"image": f"/data/local-files/?d={image}"},
        }
        for image in scene.images
    ]
    return "project-1.json", {"project-1.json": tasks}


def truth(scene):
    return _files(scene, "annotations", lambda box: {"original_width": WIDTH, "original_height": HEIGHT})


def detections(scene):
    return _files(scene, "predictions", lambda box: {"score": box.score})
