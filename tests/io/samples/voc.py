from tests.io.samples import stem
from tests.support.datasets import voc


def _files(scene, extra):
    return "Annotations", {
        f"Annotations/{stem(image)}.xml": voc(image, *((b.name, b.xyxy, extra(b)) for b in scene.on(image)))
        for image in scene.images
    }


def truth(scene):
    return _files(scene, lambda box: "")


def detections(scene):
    return _files(scene, lambda box: f"<score>{box.score}</score>")
