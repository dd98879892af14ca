import pytest

from support import cli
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


@pytest.fixture(params=["recursive", "watch"])
def vacuum_lake(request, lake, watch):
    """Vacuums every table of `lake`, in each way in turn. Its flags are for the command, and `watch` gets none."""
    if request.param == "watch":
        return lambda *_: watch.once("--mode", "compact-and-vacuum")
    return lambda *flags: cli.run("vacuum", lake, "--recursive", *flags)
