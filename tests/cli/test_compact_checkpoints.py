"""Compaction writes a checkpoint when the table's writer has left 100 commits without one."""

import json

import pytest

from support import cli, log, tables
from support.net import wait_until
from support.old_readers import RELEASES
from support.readers import assert_same_rows, delta_rs_rows, duckdb_rows
from support.tables import grow


def with_commits(table, commits, properties=None):
    return grow(tables.create(table, tables.EVENTS, properties=properties), commits, rows=2)


@pytest.mark.parametrize("flags", [[], ["--auto"]], ids=["manual", "auto"])
def test_every_reader_loads_the_table_from_it(table, flags):
    rows = delta_rs_rows(with_commits(table, 100))

    done = cli.report("compact", table, *flags)

    (version,) = log.checkpoints(table)
    assert done["checkpoint"] == version >= 100
    assert json.loads((table / "_delta_log" / "_last_checkpoint").read_text())["version"] == version
    log.drop_log_before(table, version)
    for reader in (delta_rs_rows, duckdb_rows, *(release.scan for release in RELEASES)):
        assert_same_rows(reader(table), rows)


def test_commits_are_counted_from_the_last_checkpoint(table):
    tables.checkpoint(with_commits(table, 30))

    early = cli.report("compact", grow(table, 90, rows=2))
    assert (early.get("checkpoint"), log.checkpoints(table)) == (None, [30])
    cli.run("compact", grow(table, 10, rows=2))

    assert len(log.checkpoints(table)) == 2


def test_it_is_written_even_if_there_is_nothing_to_merge(table):
    done = cli.report("compact", with_commits(table, 100), "--auto", "--min-files", "1000")

    assert (done["commits"], log.checkpoints(table)) == (0, [100])


def test_no_log_file_is_deleted(table):
    log.age(with_commits(table, 100), 60 * log.DAY)

    cli.run("compact", table)

    assert log.checkpoints(table)
    assert log.versions(table) == list(range(102))


@pytest.mark.parametrize(
    ("properties", "flags"),
    [
        ({}, ["--log-upkeep=false"]),
        ({"dredger.logUpkeep": "false"}, []),
        ({}, ["--dry-run"]),
        ({"dredger.enabled": "false"}, ["--auto"]),
    ],
    ids=["flag", "property", "dry-run", "disabled"],
)
def test_none_is_written_when_that_is_turned_off(table, properties, flags):
    cli.run("compact", with_commits(table, 100, properties), *flags)

    assert log.checkpoints(table) == []
    assert not (table / "_delta_log" / "_last_checkpoint").exists()


@pytest.mark.parametrize(("mode", "written"), [("compact", True), ("observe", False)])
def test_the_pipeline_writes_one_unless_it_only_observes(table, mode, written):
    with_commits(table, 100)

    with cli.background("watch", table.parent, "--interval", "50ms", "--mode", mode) as watch:
        wait_until(lambda: any(line.get("message") == "job" for line in watch.log()), "the job's log line")
        assert watch.stop() == 0

    assert bool(log.checkpoints(table)) == written
