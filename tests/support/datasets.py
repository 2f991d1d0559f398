"""Small data sets on disk, for the readers' tests."""

import json

from PIL import Image


def write(root, files):
    """Text, bytes, a (width, height[, EXIF orientation]) tuple for an image, or a list or dict for JSON."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, tuple):
            exif = Image.Exif()
            if len(content) == 3:
                exif[0x0112] = content[2]
            Image.new("RGB", content[:2]).save(path, exif=exif)
        else:
            content = json.dumps(content) if isinstance(content, list | dict) else content
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def coco(images, categories, annotations=()):
    """`images` and `categories` map ids to names; an annotation is (image, category, box[, more fields])."""
    return {
        "images": [
            {"id": id_, "file_name": name, "width": 200, "height": 100} for id_, name in images.items()
        ],
        "categories": [{"id": id_, "name": name} for id_, name in categories.items()],
        "annotations": [
            {
                "id": number,
                "image_id": image,
                "category_id": category,
                "bbox": box,
                **(more[0] if more else {}),
            }
            for number, (image, category, box, *more) in enumerate(annotations, 1)
        ],
    }


def result(image_id, category_id, **more):
    return {"image_id": image_id, "category_id": category_id, "bbox": [10, 20, 30, 40], "score": 0.5, **more}


def voc(file_name, *objects):
    """An object is (name, corners[, more XML])."""
    items = "".join(
        f"<object><name>{name}</name>{''.join(more)}<bndbox><xmin>{box[0]}</xmin><ymin>{box[1]}</ymin>"
        f"<xmax>{box[2]}</xmax><ymax>{box[3]}</ymax></bndbox></object>"
        for name, box, *more in objects
    )
    size = "<size><width>200</width><height>100</height></size>"
    return f"<annotation><filename>{file_name}</filename>{size}{items}</annotation>"


def codes(table):
    return [notice.code for notice in table.warnings]


def decided(table, question):
    """Return the recorded answers to a question, each with what settled it."""
    return [(each.answer, each.by) for each in table.reading if each.question == question]


def class_names(table, truth):
    names = dict(zip(truth.classes.ids.tolist(), truth.classes.names, strict=True))
    return [names.get(id_) for id_ in table.class_ids.tolist()]
