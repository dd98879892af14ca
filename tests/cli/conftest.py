import pytest

from support.watch import Watch


@pytest.fixture
def table(tmp_path):
    """Where a test puts its table. The folder does not exist yet."""
    return tmp_path / "table"


@pytest.fixture
def lake(tmp_path):
    """An empty folder for several tables."""
    (tmp_path / "lake").mkdir()
    return tmp_path / "lake"


@pytest.fixture
def watch(lake, tmp_path):
    return Watch(lake, tmp_path / "state")
