"""Small detection results whose counts can be read off their boxes."""

import re
from html import unescape

import detectval as dv

NAMES = ("交通信号灯", "<script>alert(1)</script>", "$x^$", "=SUM(A1)", "_[bold]")
SIGNS = [f"speed_limit_{limit}_km_h_road_sign" for limit in (30, 50, 80, 120)]
TURNS = [f"禁止机动车辆向{side}转弯通行的交通标志" for side in "左右"]
FILE_NAME = "<b>街&.png"


def known_result(folder=None):
    """On one 200 x 100 image, class 0 has two hits and a miss, and the one object of class 1 is taken for 2.

    Class 3 has a hit, and class 4 a miss. A false alarm of class 0 stands on nothing.
    """
    boxes = [[20 * place, 10, 20 * place + 15, 40] for place in range(6)]
    images = dv.Images([1], file_names=[FILE_NAME], sizes=[[200, 100]], folder=folder)
    truth = dv.GroundTruth(boxes, [0, 0, 0, 1, 3, 4], 1, images=images, classes=NAMES)
    found = [boxes[0], boxes[1], boxes[3], boxes[4], [150, 60, 190, 90]]
    detections = dv.Detections(found, [0.95, 0.85, 0.75, 0.65, 0.9], [0, 0, 2, 3, 0], 1, box_format="xyxy")
    return dv.evaluate(truth, detections)


def many_classes(count):
    """Class k has one object, on image k. If k is a multiple of 3, it is taken for k + 1."""
    ids = list(range(count))
    boxes = [[0, 0, 50, 50]] * count
    truth = dv.GroundTruth(boxes, ids, ids, classes=[f"类别 {each}" for each in ids])
    called = [each if each % 3 else (each + 1) % count for each in ids]
    scores = [0.3 + 0.6 * each / count for each in ids]
    return dv.evaluate(truth, dv.Detections(boxes, scores, called, ids, box_format="xyxy"))


def charts_in(page):
    return set(re.findall(r'id="chart-(\w+)"', page))


def text_of(page):
    visible = re.sub(r"<(style|script)>.*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", visible)).split())


def one_hit_each(names):
    """One object of each class, down one image, and a detection exactly on it."""
    ids = list(range(len(names)))
    boxes = [[100, 100 * each + 50, 160, 100 * each + 90] for each in ids]
    truth = dv.GroundTruth(boxes, ids, 1, images=dv.Images([1], sizes=[[600, 600]]), classes=names)
    return dv.evaluate(truth, dv.Detections(boxes, [0.9] * len(ids), ids, 1))


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def two_detectors(classes_of_a=3, classes_of_b=25):
    """Each class has one object, which only A or only B finds. Both find "common", on all 6 images."""
    names = [f"a{each}" for each in range(classes_of_a)] + [f"b{each}" for each in range(classes_of_b)]
    class_ids = [*range(len(names)), *[len(names)] * 6]
    image_ids = [0] * len(names) + list(range(6))
    boxes = [[20 * place, 0, 20 * place + 15, 15] for place in range(len(class_ids))]
    truth = dv.GroundTruth(boxes, class_ids, image_ids, classes=[*names, "common"])
    found = dv.Detections(boxes, [0.9] * len(boxes), class_ids, image_ids)
    of_a = [row for row in range(len(boxes)) if not classes_of_a <= row < len(names)]
    results = (dv.evaluate(truth, each) for each in (found[of_a], found[classes_of_a:]))
    return dv.analysis.compare(*results, resamples=20)
