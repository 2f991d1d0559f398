import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from detectval import InputError
from detectval._files import decoding_as, distinct_names, protecting_inputs, read_text, write_atomically
from detectval._jit.fast import cache


def test_a_failed_write_loses_nothing(tmp_path, monkeypatch):
    def disk_full(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (tmp_path / "out.json").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", disk_full)
    with pytest.raises(InputError, match=r"out\.json.*No space"):
        write_atomically(tmp_path / "out.json", "new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.json": "old"}


def test_writing_follows_links_and_keeps_permissions(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_atomically(tmp_path / "link", "größe")
    assert (tmp_path / "real").read_bytes() == "größe".encode()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("alias", ["in.json", "folder/../in.json", "symbolic", "hard"])
def test_what_was_read_is_not_replaced_under_any_name(tmp_path, alias):
    (tmp_path / "folder").mkdir()
    (tmp_path / "in.json").write_text("source")
    (tmp_path / "symbolic").symlink_to("in.json")
    (tmp_path / "hard").hardlink_to(tmp_path / "in.json")
    with protecting_inputs():
        with ThreadPoolExecutor() as pool:
            pool.submit(read_text, tmp_path / "in.json").result()
        with pytest.raises(InputError, match="would overwrite"):
            write_atomically(tmp_path / alias, "new")
    assert (tmp_path / alias).read_text() == "source"


def test_a_file_may_be_updated_on_purpose_or_after_the_job(tmp_path):
    (path := tmp_path / "state").write_text("1")
    with protecting_inputs():
        write_atomically(path, read_text(path) + "2", update=True)
    write_atomically(path, read_text(path) + "3")
    assert path.read_text() == "123"


def test_a_read_only_file_is_kept(tmp_path, monkeypatch):
    (path := tmp_path / "keep").write_text("old")
    path.chmod(0o444)
    # The tests may run as root, whom no permission stops.
    monkeypatch.setattr(os, "access", lambda each, mode: bool(os.stat(each).st_mode & 0o200))
    with pytest.raises(InputError, match="Permission denied"):
        write_atomically(path, "new")
    assert path.read_text() == "old"


@pytest.mark.parametrize("encoding", ["cp1252", "UTF-16", "latin_1"])
def test_other_encodings_are_named_not_guessed(tmp_path, encoding):
    (path := tmp_path / "names").write_text("größe", encoding=encoding)
    with pytest.raises(InputError, match="--encoding"):
        read_text(path)
    with decoding_as(encoding):
        assert read_text(path) == "größe"


@pytest.mark.parametrize("encoding", ["hex", "no-such", "", 8])
def test_an_unknown_encoding_is_refused(encoding):
    with pytest.raises(InputError, match="not an encoding"), decoding_as(encoding):
        pass


def test_names_are_as_short_as_tells_files_apart():
    paths = ["gt.json", "runs/exp1/val/p.json", "runs/exp2/val/p.json", "runs/exp2/val/p.json"]
    assert distinct_names(paths) == ["gt.json", "exp1/val/p.json", "exp2/val/p.json", "exp2/val/p.json"]


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_a_private_file_is_for_its_owner_alone_even_if_it_was_not_before(tmp_path):
    path = tmp_path / "marks.json"
    path.write_text("old")
    path.chmod(0o644)
    write_atomically(path, "new", private=True)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_kernels_that_go_unused_leave_the_cache(tmp_path):
    code = cache.MachineCode(*[b""] * len(cache.MachineCode._fields))
    used, unused, new = (tmp_path / f"kernel-{digit * 32}.bin" for digit in "012")
    cache.write(tmp_path / "elsewhere" / used.name, code)
    for path in (used, unused, other := tmp_path / "weights-2.bin"):
        path.write_bytes((tmp_path / "elsewhere" / used.name).read_bytes())
        os.utime(path, (0, 0))
    assert cache.read(used) == code
    cache.write(new, code)
    assert set(tmp_path.glob("*.bin")) == {used, new, other}
