from tests.io.samples import Scene, lines, stem

SCENE = Scene(names=("pedestrian", "people"))


def _files(scene, ending):
    return {
        f"annotations/{stem(image)}.txt": lines(([*box.xywh, *ending(box)] for box in scene.on(image)), ",")
        for image in scene.images
    }


def truth(scene):
    return "annotations", _files(scene, lambda box: [1, box.number + 1, 0, 2])


def detections(scene):
    return "annotations", _files(scene, lambda box: [box.score, box.number + 1, -1, -1])
