from tests.io.samples import HEIGHT, WIDTH, json_lines


def truth(scene):
    header = {"type": "dataset", "task": "detect", "class_names": dict(enumerate(scene.names))}
    images = [
        {"type": "image", "file": image, "width": WIDTH, "height": HEIGHT, "split": split}
        | {"annotations": {"boxes": [[box.number, *box.fractions] for box in scene.on(image)]}}
        for split in ("train", "val")
        for image in scene.images
    ]
    return "set.ndjson", {"set.ndjson": json_lines([header, *images])}
