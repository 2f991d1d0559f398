from tests.io.samples import lines, stem


def _files(scene, folder, ending):
    return folder, {
        f"{folder}/{stem(image)}.txt": lines(
            [box.name, 0.0, 0, -1.57, *box.xyxy, 1.5, 1.6, 3.9, 1.8, 1.4, 8.4, 0.01, *ending(box)]
            for box in scene.on(image)
        )
        for image in scene.images
    }


def truth(scene):
    return _files(scene, "label_2", lambda box: [])


def detections(scene):
    return _files(scene, "data", lambda box: [box.score])
