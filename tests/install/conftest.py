import os

import pytest

from support.ministack import start_ministack
from support.tools import tool_venv


@pytest.fixture
def server(tmp_path_factory):
    with start_ministack(tmp_path_factory.mktemp("ministack")) as server:
        yield server


@pytest.fixture
def cargo_lambda(monkeypatch):
    """Puts Cargo Lambda, and the Python that carries its Zig, on PATH."""
    monkeypatch.setenv("PATH", str(tool_venv("cargo-lambda")), prepend=os.pathsep)
