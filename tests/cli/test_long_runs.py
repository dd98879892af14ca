"""Compaction of tables large enough to meet its bounds, and over a long stream of commits."""

import subprocess

import numpy as np
import pyarrow as pa
import pytest
from deltalake import DeltaTable

from bench import make_tables
from support import cli, log, tables
from support.readers import delta_rs_rows, fingerprint


def test_a_second_run_on_trickle_commits_nothing(table):
    make_tables.write(table, make_tables.trickle(1))
    before = fingerprint(table)

    first = cli.report("compact", table, "--target-size", "8MiB")
    second = cli.report("compact", table, "--target-size", "8MiB")

    assert (first["files_removed"], first["rows"]) == (4_000, 1_000_000)
    assert first["files_after"] <= 6
    assert second["outcome"] == "nothing-to-do"
    assert fingerprint(table) == before


def test_automatic_runs_rewrite_each_byte_few_times(table):
    parts, ingested, rewritten = make_tables.trickle(1), 0, 0
    for number in range(1, 1_201):
        part = next(parts)
        if number == 1:
            tables.create(table, part.schema)
        ingested += tables.append(table, [part])[0]["size"]
        if number % 30 == 0:
            rewritten += cli.report("compact", table, "--auto")["bytes_removed"]

    assert ingested <= rewritten <= 2.5 * ingested
    assert len(DeltaTable(table).file_uris()) <= 90
    assert fingerprint(table)[0] == 1_200 * 250


@pytest.mark.parametrize("flags", [[], ["--zorder", "id,noise"]], ids=["merge", "zorder"])
def test_one_bin_too_large_for_the_time_limit_is_finished_over_several_runs(tmp_path, flags):
    whole, cut = (tables.small_files(tmp_path / name, 100, 2_000) for name in ("whole", "cut"))
    before, flags = fingerprint(cut), [*flags, "--compression", "gzip"]
    # The limit starts well below what this machine needs, and creeps up in case the machine gets busier.
    seconds, runs = cli.report("compact", whole, *flags)["seconds"] / 4, []

    while not runs or (runs[-1]["outcome"] == "out-of-time" and len(runs) < 30):
        runs.append(cli.report("compact", cut, *flags, "--time-limit", f"{round(seconds * 1000)}ms"))
        seconds *= 1.2

    assert any(run["outcome"] == "out-of-time" and run["commits"] and run["files_remaining"] for run in runs)
    assert runs[-1]["outcome"] in ("committed", "nothing-to-do")
    assert log.our_files(cut) == log.live_files(cut)
    assert fingerprint(cut) == before


def test_input_larger_than_the_memory_budget_is_merged(table):
    rng = np.random.default_rng(1)
    parts = [pa.table({"blob": [rng.bytes(1_000) for _ in range(2_000)]}) for _ in range(40)]
    tables.append(tables.create(table, parts[0].schema), parts)
    before = fingerprint(table)
    done = cli.report("compact", table, "--memory", "64MiB")
    assert done["bytes_removed"] > 64 << 20 and done["files_after"] == 1
    assert fingerprint(table) == before


def test_racing_compactions_and_appends_lose_and_double_nothing(table):
    tables.small_files(table, 200)
    command = cli.command("compact", table)
    racers = [subprocess.Popen(command, env=cli.environment(), stdout=subprocess.DEVNULL) for _ in range(3)]
    for part in tables.events(30, first_id=4_000):
        tables.append(table, [part])

    assert [racer.wait() for racer in racers] == [0, 0, 0]
    assert sorted(row["id"] for row in delta_rs_rows(table)) == list(range(4_600))
    committed = {add["path"] for add in log.of_kind(log.history(table), "add") if add["path"].startswith("dredger-")}
    assert {path.name for path in table.glob("dredger-*")} == committed != set()
