import pytest

from released.cloud import released_cloud


@pytest.fixture
def cloud():
    with released_cloud() as started:
        yield started
