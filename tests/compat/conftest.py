import pytest

from detectval import compat
from tests.support.shapes import save, scene


@pytest.fixture
def files(tmp_path):
    return save(tmp_path, *scene(0))


@pytest.fixture
def installed():
    compat.install()
    yield
    compat.uninstall()
