"""Generated COCO pairs."""

import numpy as np
from hypothesis import strategies as st

import detectval as dv

# Few distinct values, so that IoUs and scores tie, and areas fall on the bounds 32**2 and 96**2.
_corners = st.sampled_from([0, 8, 16, 16.1, 32, 48])
_sides = st.sampled_from([0, 16, 24, 32, 32, 48, 64, 96, 96, 100.7])
_boxes = st.tuples(_corners, _corners, _sides, _sides).map(list)
_scores = st.sampled_from([-0.5, -0.0, 0.0, 0.25, 0.5, np.nextafter(0.5, 1).item(), 0.9, 1.0])


@st.composite
def awkward_pairs(draw):
    """A dataset and results rich in ties, crowds, empty images and boundary areas."""
    image_ids = draw(st.lists(st.integers(0, 50), min_size=1, max_size=4, unique=True))
    class_ids = draw(st.lists(st.integers(0, 9), min_size=1, max_size=3, unique=True))
    place = {"image_id": st.sampled_from(image_ids), "category_id": st.sampled_from(class_ids)}
    shape = {
        "bbox": _boxes,
        "area": st.sampled_from([0, 500, 32**2, 32**2 + 1e-9, 5000, 96**2, 20_000]),
        "iscrowd": st.sampled_from([0, 0, 0, 1]),
    }
    annotations = draw(st.lists(st.fixed_dictionaries(place | shape), max_size=16))
    boxes = _boxes | st.sampled_from([each["bbox"] for each in annotations]) if annotations else _boxes
    results = st.lists(
        st.fixed_dictionaries(place | {"bbox": boxes, "score": _scores}), min_size=1, max_size=40
    )
    dataset = {
        "images": [{"id": id_} for id_ in image_ids],
        "categories": [{"id": id_, "name": f"class {id_}"} for id_ in class_ids],
        "annotations": [each | {"id": row + 1} for row, each in enumerate(annotations)],
    }
    return dataset, draw(results)


def columns_of(dataset, results):
    def column(records, key):
        return [record[key] for record in records]

    objects = dataset["annotations"]
    truth = dv.GroundTruth(
        *(column(objects, key) for key in ("bbox", "category_id", "image_id")),
        box_format="xywh",
        areas=column(objects, "area"),
        crowd=column(objects, "iscrowd"),
        images=column(dataset["images"], "id"),
        classes={each["id"]: each["name"] for each in dataset["categories"]},
    )
    keys = ("bbox", "score", "category_id", "image_id")
    return truth, dv.Detections(*(column(results, key) for key in keys), box_format="xywh")


def simulated(seed, *, images=40, classes=5, objects=4, recall=0.8, jitter=0.05, confusion=0.1, clutter=3):
    """Truth on 640 x 480 images, and the output of a detector with these honest weaknesses."""
    random = np.random.default_rng(seed)

    def scatter(mean):
        owners = np.repeat(np.arange(images), random.poisson(mean, images))
        sides = np.exp(random.uniform(np.log(15), np.log(350), (len(owners), 1)))
        sizes = np.minimum(sides * random.uniform(0.7, 1.3, (len(owners), 2)), 470)
        boxes = np.hstack([random.random(sizes.shape) * ([640, 480] - sizes), sizes])
        return boxes, random.integers(classes, size=len(owners)), owners

    boxes, labels, owners = scatter(objects)
    listed = dv.Images(range(images), sizes=[[640, 480]] * images)
    names = [f"class {label}" for label in range(classes)]
    truth = dv.GroundTruth(boxes, labels, owners, box_format="xywh", images=listed, classes=names)

    seen = random.random(len(boxes)) < recall
    near = np.abs(boxes + random.normal(0, jitter, boxes.shape) * np.tile(boxes[:, 2:], 2))
    guessed = np.where(
        random.random(len(boxes)) < confusion, random.integers(classes, size=len(boxes)), labels
    )
    stray_boxes, stray_labels, stray_owners = scatter(clutter)
    found = dv.Detections(
        np.vstack([near[seen], stray_boxes]),
        np.concatenate([random.random(seen.sum()) ** 0.7, random.random(len(stray_boxes)) ** 3]),
        np.concatenate([guessed[seen], stray_labels]),
        np.concatenate([owners[seen], stray_owners]),
        box_format="xywh",
    )
    return truth, found
