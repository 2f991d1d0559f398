"""What every format must do. Each writes the same scene, in tests/io/samples."""

import importlib
import pkgutil

import pytest

import detectval as dv
from detectval import formats, io
from detectval.data._file_names import stem_of
from detectval.formats import FORMATS, format_named, recognise
from detectval.formats._format import BoxSource
from tests.io.samples import Scene, coco
from tests.support.datasets import class_names, write

ROLES = [
    (name, role)
    for name in FORMATS
    for role in ("truth", "detections")
    if getattr(format_named(name), f"holds_{role}")
]


class Sample:
    def __init__(self, name, role, folder):
        module = importlib.import_module(f"tests.io.samples.{name}")
        self.name, self.scored, self.scene = name, role == "detections", getattr(module, "SCENE", Scene())
        path, files = getattr(module, role)(self.scene)
        self.path = write(folder / "sample", files) / path
        self.texts = [folder / "sample" / name for name, each in files.items() if not isinstance(each, tuple)]
        path, files = coco.truth(self.scene)
        self.truth = io.read_ground_truth(write(folder / "reference", files) / path)

    def read(self, **options):
        if self.scored:
            return io.read_detections(self.path, self.truth, **options)
        return io.read_ground_truth(self.path, **options)

    def rows(self, table):
        truth = self.truth if self.scored else table
        files = truth.images.file_names or map(str, truth.images.ids.tolist())
        stems = dict(zip(truth.images.ids.tolist(), map(stem_of, files), strict=True))
        scores = table.scores.tolist() if self.scored else [None] * len(table)
        images, boxes = map(stems.get, table.image_ids.tolist()), table.boxes.round(6).tolist()
        return sorted(zip(images, boxes, class_names(table, truth), scores, strict=True))

    @property
    def expected(self):
        boxes = self.scene.boxes
        return sorted((stem_of(b.image), b.xywh, b.name, b.score if self.scored else None) for b in boxes)


@pytest.fixture(params=ROLES, ids="-".join)
def sample(request, tmp_path):
    return Sample(*request.param, tmp_path)


def test_the_table_lists_every_file():
    modules = {each.name for each in pkgutil.iter_modules(formats.__path__) if not each.name.startswith("_")}
    assert sorted(FORMATS) == sorted(modules)


def test_it_is_recognised_and_no_other_format_claims_it(sample):
    assert recognise(sample.path, scored=sample.scored)[0] is format_named(sample.name)
    source = BoxSource(sample.path, sample.scored)
    assert {name for name in FORMATS if format_named(name).recognises(source)} <= {sample.name}


def test_it_reads_the_scene_without_a_warning(sample):
    table = sample.read()
    assert (sample.rows(table), table.warnings) == (sample.expected, ())


def test_a_file_saved_on_windows_reads_alike(sample):
    for file in sample.texts:
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert sample.rows(sample.read()) == sample.expected


def test_another_encoding_is_read_once_it_is_named(sample):
    for file in sample.texts:
        file.write_bytes(file.read_bytes().decode().encode("utf-16"))
    assert sample.rows(sample.read(encoding="utf-16")) == sample.expected


@pytest.mark.may_warn("image-sizes-unknown", "shapes-left-out")
def test_damage_gives_a_result_or_an_input_error(sample):
    """Never another exception, wherever the text is cut or a character is wrong."""
    refused = 0
    for file in sample.texts:
        whole = file.read_bytes()
        for place in range(1, len(whole), max(len(whole) // 6, 1)):
            for damaged in (whole[:place], whole[:place] + b"x" + whole[place + 1 :], whole + b"\xff"):
                file.write_bytes(damaged)
                try:
                    sample.read()
                except dv.InputError:
                    refused += 1
        file.write_bytes(whole)
    assert refused


@pytest.mark.parametrize("to", ["coco", "yolo", "voc"])
@pytest.mark.parametrize("name", [name for name, role in ROLES if role == "truth"])
@pytest.mark.may_warn("changed-in-conversion", "lost-in-conversion")
def test_it_converts_to_every_target(name, to, tmp_path):
    sample = Sample(name, "truth", tmp_path)
    images = write(tmp_path / "pictures", dict.fromkeys(sample.scene.images, (200, 100)))
    written = io.convert(sample.path, tmp_path / "target", to=to, images=images)
    assert sample.rows(io.read_ground_truth(written.target)) == sample.expected
