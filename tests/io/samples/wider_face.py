from tests.io.samples import Scene, lines, stem

SCENE = Scene(names=("face",))


def _block(name, rows):
    return f"{name}\n{len(rows)}\n{lines(rows)}"


def truth(scene):
    blocks = (_block(image, [[*box.xywh, *[0] * 6] for box in scene.on(image)]) for image in scene.images)
    return "wider_face_val_bbx_gt.txt", {"wider_face_val_bbx_gt.txt": "".join(blocks)}


def detections(scene):
    return "found", {
        f"found/0--Parade/{stem(image)}.txt": _block(
            stem(image), [[*box.xywh, box.score] for box in scene.on(image)]
        )
        for image in scene.images
    }
