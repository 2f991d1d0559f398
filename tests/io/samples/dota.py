from tests.io.samples import lines, stem


def truth(scene):
    return "labelTxt", {
        f"labelTxt/{stem(image)}.txt": "imagesource:GoogleEarth\ngsd:0.5\n"
        + lines([*box.corners, box.name, 0] for box in scene.on(image))
        for image in scene.images
    }


def detections(scene):
    return "results", {
        f"results/Task1_{name}.txt": lines(
            [stem(box.image), box.score, *box.corners] for box in scene.boxes if box.name == name
        )
        for name in scene.names
    }
