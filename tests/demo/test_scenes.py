import io
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from detectval.demo._scenes import CLASSES, DEMO_SEED, HEIGHT, LOOK_ALIKES, WIDTH, Scene, compose, paint


@pytest.fixture(scope="module")
def scenes():
    return [compose(DEMO_SEED, number) for number in range(1, 101)]


def test_a_scene_depends_on_its_seed_and_number_alone():
    first = paint(compose(1, 12))
    assert first not in (paint(compose(11, 2)), paint(compose(1, 13)), paint(compose(2, 12)))
    assert first == paint(compose(1, 12))


def test_boxes_lie_inside_the_image(scenes):
    boxes = np.array([shape.box for scene in scenes for shape in scene.shapes])
    assert (boxes[:, :2] >= 0).all()
    assert (boxes[:, :2] + boxes[:, 2:] <= (WIDTH, HEIGHT)).all()


def test_every_class_comes_in_each_of_cocos_sizes(scenes):
    counts = Counter(
        (shape.name, np.searchsorted([32**2, 96**2], shape.box[2] * shape.box[3]))
        for scene in scenes
        for shape in scene.objects
    )
    assert len(counts) == 3 * len(CLASSES)
    assert min(counts.values()) >= 5


def test_look_alikes_are_drawn_but_not_labelled(scenes):
    assert {shape.name for scene in scenes for shape in scene.shapes} == {*CLASSES, *LOOK_ALIKES}
    assert {shape.name for scene in scenes for shape in scene.objects} == set(CLASSES)


@pytest.mark.parametrize("name", CLASSES)
def test_a_box_fits_the_painted_pixels(scenes, name):
    shape = next(shape for scene in scenes for shape in scene.objects if shape.name == name)
    white_on_black = shape._replace(colour=(255, 255, 255), opacity=1.0)
    scene = Scene("night", backdrop=[(0, 0, 0)] * 4, specks=[], shapes=[white_on_black], grain=0)
    left, top, right, bottom = Image.open(io.BytesIO(paint(scene))).point(lambda grey: grey > 40).getbbox()
    x, y, width, height = shape.box
    assert [left, top, right, bottom] == pytest.approx([x, y, x + width, y + height], abs=1)
