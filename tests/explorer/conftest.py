import json

import pytest
from PIL import Image

MARKUP = '<img src=x onerror="alert(1)">'
FORMULA = "=1+1"
# Image, class, box. The cup lies inside the table.
OBJECTS = [
    (1, 1, [10, 10, 180, 120]),
    (1, 2, [60, 40, 20, 20]),
    (2, 1, [20, 20, 60, 60]),
    (2, 2, [120, 20, 50, 50]),
    (3, 3, [30, 30, 100, 100]),
]
# With the score, and what each is at an IoU of 0.5.
FOUND_BY_A = [
    (1, 1, [10, 10, 180, 120], 0.9),  # a hit
    (1, 1, [10, 10, 180, 110], 0.8),  # its duplicate
    (2, 2, [20, 20, 60, 60], 0.7),  # a table taken for a cup
    (2, 2, [120, 20, 50, 40], 0.6),  # a hit at an IoU of 0.8
    (3, 3, [30, 30, 100, 30], 0.5),  # too loose
    (3, 1, [150, 100, 20, 20], 0.4),  # on the background
    (1, 2, [60, 40, 20, 20], 0.1),  # a hit that scores low
]
FOUND_BY_B = [(1, 1, [10, 10, 180, 120], 0.9), (1, 2, [60, 40, 20, 20], 0.8), (2, 1, [20, 20, 60, 60], 0.7)]


@pytest.fixture
def files(tmp_path):
    return write_scene(tmp_path)


@pytest.fixture(scope="module")
def module_files(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("scene"))


def write_scene(folder):
    """Write the truth, A and B. The photos are red on the left and blue on the right; one is missing."""
    (folder / "images").mkdir()
    for name in ("day/one.png", "day/two.png"):
        photo = Image.new("RGB", (200, 140), "red")
        photo.paste("blue", (100, 0, 200, 140))
        (folder / "images" / name).parent.mkdir(exist_ok=True)
        photo.save(folder / "images" / name)
    names = ["day/one.png", "day/two.png", f"night/{MARKUP}.png"]
    truth = {
        "images": [
            {"id": id_, "file_name": name, "width": 200, "height": 140, "light": name.split("/")[0]}
            for id_, name in enumerate(names, 1)
        ],
        "categories": [{"id": id_, "name": name} for id_, name in enumerate(["table", FORMULA, MARKUP], 1)],
        "annotations": [
            {
                "id": id_,
                "image_id": image,
                "category_id": label,
                "bbox": box,
                "area": box[2] * box[3],
                "iscrowd": 0,
            }
            for id_, (image, label, box) in enumerate(OBJECTS, 1)
        ],
    }
    contents = {"truth.json": truth} | {
        name: [dict(zip(("image_id", "category_id", "bbox", "score"), row, strict=True)) for row in rows]
        for name, rows in (("a.json", FOUND_BY_A), ("b.json", FOUND_BY_B))
    }
    for name, content in contents.items():
        (folder / name).write_text(json.dumps(content))
    return [folder / name for name in contents]
