"""A vacuum that resumes from a cursor records no progress that its chain of runs did not make."""

import json

import pytest

from support import cli, log, tables
from support.log import DAY


def add_and_remove(table, names):
    """Files that expired a day ago. Vacuum never opens them, so they are empty."""
    files = [{"path": name, "partitionValues": {}, "size": 0, "modificationTime": 1} for name in names]
    for name in names:
        (table / name).touch()
    tables.commit(table, [{"add": {**file, "dataChange": True}} for file in files])
    tables.remove(table, files)
    log.age(table, 8 * DAY)


def dead_files(table):
    return sorted(path.name for path in table.glob("dead-*"))


def recorded_version(table):
    info = json.loads((table / "_delta_log" / "_last_vacuum_info").read_text())
    return info["latestCommitVersionOutsideOfRetentionWindow"]


def has_handed_over(table, cursor):
    """A run that its time limit cuts short in a batch of deletes records nothing."""
    record = table / "_delta_log" / "_dredger_vacuum.json"
    return record.exists() and json.loads(record.read_text())["cursor"] == cursor


def stop_part_way(table):
    """The cursor of a lite run that did some of the work, or None if one did it all."""
    # The limit creeps up, so that on any machine some run has time for a round of deletes.
    for attempt in range(80):
        limit = f"{round(10 * 1.15**attempt)}ms"
        cursor = cli.report("vacuum", table, "--lite", "--time-limit", limit)["cursor"]
        if cursor is None or has_handed_over(table, cursor):
            return cursor
    pytest.fail("vacuum never got through a round")


@pytest.mark.parametrize("mode", [["--lite"], []], ids=["lite", "full"])
def test_what_a_cursor_skipped_is_collected_by_the_next_lite_run(table, mode):
    add_and_remove(tables.small_files(table), ["dead-a.parquet", "dead-m.parquet", "dead-z.parquet"])

    cli.run("vacuum", table, *mode, "--resume-from", "dead-m.parquet")
    assert dead_files(table) == ["dead-a.parquet", "dead-m.parquet"]
    cli.run("vacuum", table, "--lite")

    assert dead_files(table) == []
    assert recorded_version(table) == log.latest_version(table)


def test_a_file_that_expires_behind_the_cursor_is_collected_by_the_next_lite_run(table):
    add_and_remove(tables.small_files(table), [f"dead-m{number:05}.parquet" for number in range(12_000)])
    at_the_start = log.latest_version(table)
    cursor = stop_part_way(table)
    add_and_remove(table, ["dead-a.parquet"])

    if cursor is not None:
        assert cli.report("vacuum", table, "--lite", "--resume-from", cursor)["outcome"] == "done"
    # The chain covered what had expired when it began, and says so, or a long one would be repeated for ever.
    assert recorded_version(table) == at_the_start
    cli.run("vacuum", table, "--lite")

    assert dead_files(table) == []


def stop_at_a_deleted_orphan(table):
    """The cursor, or None if one run did all the work."""
    tables.small_files(table)
    for number in range(12_000):
        (table / f"part-z{number:05}.parquet").touch()
    log.age(table, 30 * DAY)

    cursor, limit = "", 10.0
    while cursor is not None and (table / cursor).exists():
        cursor = cli.report("vacuum", table, "--time-limit", f"{round(limit := limit * 1.15)}ms")["cursor"]
    return cursor


def test_a_cursor_that_names_a_deleted_orphan_is_followed(lake):
    for table in (lake / str(number) for number in range(5)):
        if cursor := stop_at_a_deleted_orphan(table):
            break

    assert cursor, "one run always did all the work"
    assert cli.report("vacuum", table, "--resume-from", cursor)["warnings"] == []
