"""Reading every split of a data set."""

import pytest

import detectval as dv
from detectval.reading._splits import read_splits
from tests.io.samples import Scene, coco
from tests.support.datasets import write


def test_a_split_that_cannot_be_read_is_left_out_with_a_warning(tmp_path):
    path, files = coco.truth(Scene())
    write(tmp_path, {f"val/{path}": files[path], f"test/{path}": files[path], f"train/{path}": "{"})
    with pytest.warns(dv.DetectvalWarning, match="The split train is left out") as caught:
        splits = read_splits(tmp_path)
    assert [each.message.code for each in caught] == ["split-unread"]
    assert {name: len(truth) for name, truth in splits.items()} == {"val": 3, "test": 3}
