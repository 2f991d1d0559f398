"""Small detection results whose counts can be read off their boxes."""

import re
from html import unescape

import detectval as dv

NAMES = ("交通信号灯", "<script>alert(1)</script>", "$x^$", "=SUM(A1)", "_[bold]")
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
