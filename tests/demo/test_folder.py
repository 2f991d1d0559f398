import pytest
from PIL import Image
from pycocotools.coco import COCO

from detectval import Detections, InputError, demo
from detectval.demo import _folder


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_ground_truth_is_coco_and_describes_the_images(tmp_path):
    files = demo.write(tmp_path / "größe 形", scenes=3)
    truth = COCO(files.truth)
    assert len(truth.imgs) == len(list(files.images.iterdir())) == 3
    for image in truth.imgs.values():
        with Image.open(files.images / image["file_name"]) as picture:
            assert picture.size == (image["width"], image["height"])
        assert image["lighting"] in {"day", "night", "fog"}
    assert len(truth.anns) == len(truth.dataset["annotations"]) > 3
    for annotation in truth.anns.values():
        assert annotation["category_id"] in truth.cats
        assert annotation["area"] == pytest.approx(annotation["bbox"][2] * annotation["bbox"][3])


def test_writing_again_replaces_the_demos_files_and_keeps_the_rest(tmp_path):
    demo.write(tmp_path / "used", scenes=2, seed=5)
    (tmp_path / "used" / "notes.txt").write_text("mine")
    used, fresh = demo.write(tmp_path / "used", scenes=2), demo.write(tmp_path / "fresh", scenes=2)
    assert contents(used.images) == contents(fresh.images)
    assert used.truth.read_bytes() == fresh.truth.read_bytes()
    assert (tmp_path / "used" / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["instances.json", "shapes.onnx", "images/scene-0002.jpg"])
@pytest.mark.parametrize("after_a_demo", [False, True])
def test_a_foreign_or_edited_file_stops_everything(tmp_path, name, after_a_demo):
    if after_a_demo:
        demo.write(tmp_path, scenes=2, seed=5)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{(tmp_path / name).name}: is not as the demo wrote it"):
        demo.write(tmp_path, scenes=2)
    assert contents(tmp_path) == before


def test_a_users_results_are_not_replaced(tmp_path):
    (tmp_path / "results.json").write_text("[]")
    with pytest.raises(InputError, match="is not as the demo wrote it"):
        _folder.write_results(tmp_path, Detections([[0, 0, 5, 5]], [0.5], [1], [1], box_format="xyxy"))
    assert (tmp_path / "results.json").read_text() == "[]"


def test_a_users_report_is_not_replaced(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="is not as the demo wrote it"):
        _folder.write_report(tmp_path, "<!doctype html>")
    assert (tmp_path / "report.html").read_text() == "mine"


def test_a_dangling_link_is_not_written_through(tmp_path):
    (tmp_path / "instances.json").symlink_to(tmp_path / "elsewhere.json")
    with pytest.raises(InputError, match="is not as the demo wrote it"):
        demo.write(tmp_path, scenes=1)
    assert not (tmp_path / "elsewhere.json").exists()


def test_an_interrupted_run_does_not_block_the_next(tmp_path, monkeypatch):
    write = _folder.write_atomically

    def interrupted_at_the_truth(path, content, **options):
        if path.name == "instances.json":
            raise KeyboardInterrupt
        write(path, content, **options)

    demo.write(tmp_path, scenes=2, seed=1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_folder, "write_atomically", interrupted_at_the_truth)
        demo.write(tmp_path, scenes=2, seed=2)
    assert len(COCO(demo.write(tmp_path, scenes=3, seed=3).truth).imgs) == 3


def test_a_file_in_place_of_the_folder_is_an_input_error(tmp_path):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(InputError, match="cannot be written"):
        demo.write(tmp_path / "taken", scenes=1)
    assert (tmp_path / "taken").read_text() == "mine"


def test_no_scenes_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="at least 1"):
        demo.write(tmp_path, scenes=0)
