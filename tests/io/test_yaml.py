import pytest

from detectval import InputError
from detectval.formats._yaml import read_typed_yaml


def test_typed_yaml_keeps_types_and_refuses_merge_keys(tmp_path):
    path = tmp_path / "metadata.yaml"
    path.write_text("imgsz: &size [320, 640]\nagain: *size\nend2end: false\n")
    assert read_typed_yaml(path) == {"imgsz": [320, 640], "again": [320, 640], "end2end": False}
    path.write_text("a: &a {k: 1}\nb: {<<: [*a, *a]}\n")
    with pytest.raises(InputError, match=r"metadata\.yaml.*merge"):
        read_typed_yaml(path)
