"""What the tests of stored formats share."""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pytest

from released.cloud import RELEASES, Cloud, upload_changes
from support import cli, log, tables
from support.cli import Json
from support.fake_s3 import FakeFolder

every_release = pytest.mark.parametrize("release", RELEASES)


def append_file(table: FakeFolder, scratch: Path, partition: tables.Properties = None) -> int:
    """Returns the new version."""
    local = table.download(scratch)
    tables.append(local, tables.events(1, first_id=9_000), partition)
    return upload_changes(table, local)


def status_of(cloud: Cloud, table: FakeFolder) -> Json:
    report = cli.report("status", env=cloud.variables())
    (status,) = [status for status in report["tables"] if status["table"] == str(table)]
    return dict(status)


def assert_holds(current: Any, released: Any, but: tuple[str, ...] = (), path: str = "") -> None:
    """Every released field has its value, except those named in `but`. There may be more fields."""
    if isinstance(released, dict):
        for name in released.keys() - set(but):
            assert name in current, f"{path}.{name}"
            assert_holds(current[name], released[name], but, f"{path}.{name}")
    elif isinstance(released, list):
        assert len(current) == len(released), path
        for index, pair in enumerate(zip(current, released, strict=True)):
            assert_holds(*pair, but=but, path=f"{path}[{index}]")
    else:
        assert current == released, path


def as_if_written(value: Any, at: str, seconds_ago: float = 0) -> Any:
    """A copy with all its times moved alike, so that the time `at` is that long ago. Some records soon lapse."""
    shift = datetime.now(UTC) - timedelta(seconds=seconds_ago) - datetime.fromisoformat(at)

    def moved(time: re.Match[str]) -> str:
        return f"{datetime.fromisoformat(time[0]) + shift:%FT%T.%fZ}"

    return json.loads(re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z", moved, json.dumps(value)))


def edit_our_files(table: Path, edit: Callable[[log.Action], object]) -> None:
    """Their entries in the log, in place."""
    for version in log.our_versions(table):
        actions = log.read_commit(table, version)
        for file in log.of_kind(actions, "add"):
            edit(file)
        log.commit_path(table, version).write_text("".join(json.dumps(action) + "\n" for action in actions))


def span_every_id(file: log.Action) -> None:
    stats = json.loads(file["stats"])
    stats["minValues"]["id"], stats["maxValues"]["id"] = 0, 1_000_000
    file["stats"] = json.dumps(stats)
