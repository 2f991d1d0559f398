from tests.io.samples import HEIGHT, WIDTH, lines, stem

SIDES = ["XMin", "XMax", "YMin", "YMax"]


def _row(box):
    left, top, right, bottom = box.xyxy
    return [stem(box.image), box.name, left / WIDTH, right / WIDTH, top / HEIGHT, bottom / HEIGHT]


def truth(scene):
    rows = [["ImageID", "LabelName", *SIDES, "IsGroupOf"], *([*_row(box), 0] for box in scene.boxes)]
    return "boxes.csv", {"boxes.csv": lines(rows, ","), **dict.fromkeys(scene.images, (WIDTH, HEIGHT))}


def detections(scene):
    rows = [["ImageID", "LabelName", *SIDES, "Score"], *([*_row(box), box.score] for box in scene.boxes)]
    return "found.csv", {"found.csv": lines(rows, ",")}
