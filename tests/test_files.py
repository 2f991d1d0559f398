from pathlib import Path

import pytest

from detectval import InputError
from detectval._files import write_atomically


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
