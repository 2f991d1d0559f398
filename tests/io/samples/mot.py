from tests.io.samples import Scene, lines, stem

SCENE = Scene(images=("000001.jpg", "000002.jpg"))


def _files(scene, kind, score):
    rows = (
        [int(stem(box.image)), track, *box.xywh, score(box), box.number + 1, 1.0]
        for track, box in enumerate(scene.boxes, 1)
    )
    return "clip", {
        f"clip/{kind}/{kind}.txt": lines(rows, ","),
        f"clip/{kind}/labels.txt": "\n".join(scene.names),
    }


def truth(scene):
    return _files(scene, "gt", lambda box: 1)


def detections(scene):
    return _files(scene, "det", lambda box: box.score)
