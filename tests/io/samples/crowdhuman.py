from tests.io.samples import Scene, json_lines, stem

SCENE = Scene(names=("person",))


def _files(scene, key, record):
    images = ({"ID": stem(image), key: list(map(record, scene.on(image)))} for image in scene.images)
    return "val.odgt", {"val.odgt": json_lines(images)}


def truth(scene):
    others = {"vbox": [1, 1, 5, 5], "hbox": [1, 1, 2, 2], "head_attr": {"ignore": 1}}
    return _files(scene, "gtboxes", lambda box: {"tag": "person", "fbox": box.xywh, **others})


def detections(scene):
    return _files(scene, "dtboxes", lambda box: {"box": box.xywh, "score": box.score, "tag": 1})
