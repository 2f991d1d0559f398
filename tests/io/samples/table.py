from tests.io.samples import lines

HEADER = ["file_name", "class", "xmin", "ymin", "xmax", "ymax"]


def truth(scene):
    rows = [[box.image, box.name, *box.xyxy] for box in scene.boxes]
    return "truth.csv", {"truth.csv": lines([HEADER, *rows], ",")}


def detections(scene):
    rows = [[box.image, box.name, *box.xyxy, box.score] for box in scene.boxes]
    return "found.csv", {"found.csv": lines([[*HEADER, "score"], *rows], ",")}
