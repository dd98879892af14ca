"""A run makes progress or says that it did not, and its report is true and of bounded size."""

import datetime as dt
import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import cli, log, tables
from support.readers import assert_same_rows, delta_rs_rows


def copies_of(table, file, count):
    """Uncommitted `add` actions of hard links to a file."""
    copies = [{**file, "path": f"{number}-{file['path']}"} for number in range(count)]
    for copy in copies:
        os.link(log.data_path(table, file), log.data_path(table, copy))
    return [{"add": copy} for copy in copies]


def test_an_input_too_slow_for_the_time_limit_does_not_block_the_others(table):
    # A few kilobytes that decode to 100 GB. Only Arrow turns binaries into text, so they must be decoded.
    text = pa.DictionaryArray.from_arrays(np.zeros(1_000_000, "int32"), [b"x" * 100_000])
    tables.create(table, pa.schema({"s": pa.string()}), features=["deletionVectors"])
    (slow,) = tables.append(table, [pa.table({"s": text})], compression="gzip", row_group_size=10_000)
    slow = tables.delete_rows(table, slow, [0], "i")
    tables.append(table, [pa.table({"s": ["a"]})] * 50)

    # The limit grows, in case the machine is busy.
    for limit in ("3s", "6s", "12s"):
        done = cli.report("compact", table, "--time-limit", limit)
        if done["commits"]:
            break

    assert len(log.live_files(table)) == 2
    assert slow in log.live_files(table)
    assert slow["path"] in " ".join(done["warnings"])
    (output,) = log.our_files(table)
    assert pq.read_table(log.data_path(table, output))["s"].to_pylist() == ["a"] * 50


def with_a_long_log(table):
    """No machine reads it in a millisecond."""
    tables.small_files(table)
    for version in range(2, 2_000):
        log.commit_path(table, version).write_text('{"commitInfo": {}}\n')
    return table


@pytest.mark.parametrize("command", ["compact", "vacuum"])
def test_out_of_time_with_nothing_done_is_a_warning(table, command):
    with_a_long_log(table)

    done = cli.report(command, table, "--time-limit", "1ms")
    printed = cli.run(command, table, "--time-limit", "1ms")

    assert done["outcome"] == "out-of-time"
    (warning,) = done["warnings"]
    assert "time" in warning
    assert warning in printed.stdout + printed.stderr


def test_maintain_warns_too_when_it_has_no_time(table):
    done = cli.report("maintain", with_a_long_log(table), "--time-limit", "1ms")
    assert "time" in " ".join(done["compact"]["warnings"])


@pytest.mark.parametrize("command", ["compact", "vacuum"])
def test_having_nothing_to_do_in_ample_time_is_no_warning(table, command):
    assert cli.report(command, tables.small_files(table, 1), "--time-limit", "10m")["warnings"] == []


def test_files_that_do_not_fit_in_the_plan_are_reported_as_remaining(table):
    # 64 MiB holds a plan of 65,536 files. A file can have only 65,000 links.
    row = pa.table({"id": [1]})
    tables.create(table, row.schema)
    for _ in range(2):
        tables.commit(table, copies_of(table, tables.write_file(table, row), 33_000))

    done = cli.report("compact", table, "--memory", "64MiB")

    untouched = len(log.live_files(table)) - len(log.our_files(table))
    assert done["files_remaining"] == untouched
    assert cli.report("compact", table, "--memory", "64MiB")["files_remaining"] == 0
    assert log.our_files(table) == log.live_files(table)
    assert sum(json.loads(file["stats"])["numRecords"] for file in log.live_files(table)) == 66_000


@pytest.mark.parametrize("flags", [[], ["--sort", "id"], ["--vorder"]], ids=["merge", "sort", "vorder"])
@pytest.mark.parametrize("files", [11, 12, 25, 30, 120])
def test_a_second_run_over_max_files_commits_nothing(table, files, flags):
    rows = delta_rs_rows(tables.small_files(table, files))

    first = cli.report("compact", table, "--max-files", "10", *flags)
    second = cli.report("compact", table, "--max-files", "10", *flags)

    assert (first["outcome"], second["outcome"]) == ("committed", "nothing-to-do")
    assert_same_rows(delta_rs_rows(table), rows)


def test_new_files_are_still_merged_beside_outputs_that_reached_max_files(table):
    cli.run("compact", tables.small_files(table, 30), "--max-files", "10")
    tables.append(table, tables.events(4, first_id=600))

    cli.run("compact", table, "--max-files", "10")

    assert log.our_files(table) == log.live_files(table)
    assert len(delta_rs_rows(table)) == 680


@pytest.mark.parametrize(("missing", "omitted"), [(100, 0), (250, 150)])
def test_at_most_a_hundred_failures_are_listed(table, missing, omitted):
    file = log.live_files(tables.small_files(table))[0]
    tables.commit(table, [{"add": {**file, "path": f"missing-{number}.parquet"}} for number in range(missing)])

    done = cli.report("compact", table, status=1)

    assert (len(done["failures"]), done.get("failures_omitted", 0)) == (100, omitted)
    assert done["files_removed"] == 4


def test_at_most_a_hundred_warnings_are_listed(table):
    ancient = pa.table({"d": [dt.date(1000, 1, 1)]}, metadata={"org.apache.spark.version": "2.4.8"})
    tables.create(table, ancient.schema)
    tables.commit(table, copies_of(table, tables.write_file(table, ancient, store_schema=True), 250))

    warnings = cli.report("compact", table)["warnings"]

    assert 0 < len(warnings) <= 100
