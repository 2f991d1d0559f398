from tests.io.samples import HEIGHT, WIDTH, lines, stem


def truth(scene):
    files = {"data.yaml": f"val: images/val\nnames: [{', '.join(scene.names)}]\n"}
    for image in scene.images:
        files[f"images/val/{image}"] = (WIDTH, HEIGHT)
        files[f"labels/val/{stem(image)}.txt"] = lines([b.number, *b.fractions] for b in scene.on(image))
    return "data.yaml", files


def detections(scene):
    return "labels", {
        f"labels/{stem(image)}.txt": lines([b.number, *b.fractions, b.score] for b in scene.on(image))
        for image in scene.images
    }
