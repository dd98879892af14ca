import pytest

from released.cloud import LATEST, released_cloud


@pytest.fixture
def release():
    """A test of something that earlier releases stored too is parametrised by this name."""
    return LATEST


@pytest.fixture
def cloud(release):
    with released_cloud(release) as started:
        yield started
