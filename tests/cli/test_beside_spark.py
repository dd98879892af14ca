"""In a local folder Spark checks that a version is free and then renames, which can replace a commit of ours."""

import json
import time

import pytest

from support import cli, log, tables
from support.readers import delta_rs_rows

SETTLING_SECONDS = 2


def written_by(table, engine):
    tables.create(table, tables.EVENTS)
    tables.commit(table, [{"add": tables.write_file(table, part)} for part in tables.events(4)], engine=engine)
    return table


def landed(table, version):
    return log.commit_path(table, version).stat().st_mtime


@pytest.mark.parametrize(
    ("engine", "flags", "is_marked"),
    [(log.SPARK, [], True), (log.SPARK, ["--writers", "conditional"], False), ("an unknown writer", [], False)],
)
def test_a_folder_is_never_held_and_only_spark_makes_a_commit_settle(table, engine, flags, is_marked):
    assert cli.report("compact", written_by(table, engine), *flags)["outcome"] == "committed"

    (info,) = log.of_kind(log.read_commit(table), "commitInfo")
    assert (info.get("dredger.writers") == "1:renaming") == is_marked


def test_our_next_commit_waits(table):
    first = cli.report("compact", written_by(table, log.SPARK))["version"]

    second = cli.report("compact", table, "--all")["version"]

    assert landed(table, second) - landed(table, first) >= SETTLING_SECONDS - 0.1


def is_replaced_in_time(table, command):
    """Replace our commit while `command` runs. A busy machine may not do so before it has settled."""
    first, *_ = log.live_files(written_by(table, log.SPARK))
    delete = [log.commit_info("DELETE", log.SPARK), tables.removal(first)]
    (staged := table / "_delta_log" / ".staged").write_text("\n".join(map(json.dumps, delete)))
    ours = cli.report("compact", table)["version"]
    settled = landed(table, ours) + SETTLING_SECONDS

    with cli.background(*command, table) as second:
        # Long enough to have done its damage, had it not waited.
        time.sleep(max(0, settled - SETTLING_SECONDS / 2 - time.time()))
        staged.replace(log.commit_path(table, ours))
        if time.time() > settled:
            return False
        assert second.process.wait(timeout=60) == 0
    return True


@pytest.mark.parametrize("command", [["compact", "--all"], ["vacuum", *cli.NO_RETENTION]], ids=lambda words: words[0])
def test_nothing_rests_on_a_commit_that_a_late_rename_replaces(lake, command):
    attempts = (lake / str(number) for number in range(5))
    table = next((each for each in attempts if is_replaced_in_time(each, command)), None)

    assert table, "the machine was too slow to rename in time"
    assert sorted(row["id"] for row in delta_rs_rows(table)) == list(range(20, 80))
