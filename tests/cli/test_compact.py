"""`dredger compact`: what it picks, what it commits and what it reports."""

import json

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from support import cli, log, tables
from support.readers import assert_same_rows, delta_rs_rows, duckdb_rows
from support.stack_template import load_template


def test_the_report_agrees_with_the_log(table):
    tables.partitioned(table, {"a": 3, "b": 2, "alone": 1})
    rows, before = delta_rs_rows(table), log.live_files(table)

    done = cli.report("compact", table)

    actions, after = log.read_commit(table), log.live_files(table)
    expected = {"outcome": "committed", "version": 4, "commits": 1, "rows": 100, "partitions": 2, "failures": []}
    for name, files in [
        ("before", before),
        ("after", after),
        ("removed", log.of_kind(actions, "remove")),
        ("added", log.of_kind(actions, "add")),
    ]:
        expected |= {f"files_{name}": len(files), f"bytes_{name}": sum(file["size"] for file in files)}
    assert {key: done[key] for key in expected} == expected
    assert tables.files_per_day(table) == {"a": 1, "b": 1, "alone": 1}
    assert_same_rows(delta_rs_rows(table), rows)
    assert_same_rows(duckdb_rows(table), rows)


def test_the_commit_looks_like_sparks_optimize(table):
    tables.partitioned(table, {"a": 3})

    cli.run("compact", table)

    actions = log.read_commit(table)
    info, removes, (add,) = actions[0]["commitInfo"], log.of_kind(actions, "remove"), log.of_kind(actions, "add")
    assert (info["operation"], info["readVersion"], info["isBlindAppend"]) == ("OPTIMIZE", 1, False)
    assert log.is_ours(actions)
    assert all(isinstance(v, str) for v in [*info["operationParameters"].values(), *info["operationMetrics"].values()])
    assert (info["operationMetrics"]["numRemovedFiles"], info["operationMetrics"]["numAddedFiles"]) == ("3", "1")
    assert all(file["dataChange"] is False and file["partitionValues"] == {"day": "a"} for file in [add, *removes])
    assert all(file["extendedFileMetadata"] and file["deletionTimestamp"] for file in removes)
    assert add["path"].startswith("day=a/dredger-") and add["path"].endswith(".zstd.parquet")
    assert next(DeltaTable(table).history(1))["operation"] == "OPTIMIZE"


def test_delta_rs_carries_on_and_travels_back(table):
    for part in tables.events(3):
        write_deltalake(table, part, mode="append")
    rows = delta_rs_rows(table)

    cli.run("compact", table)
    write_deltalake(table, tables.events(1, first_id=60)[0], mode="append")
    DeltaTable(table).delete("id < 10")

    assert sorted(row["id"] for row in delta_rs_rows(table)) == list(range(10, 80))
    assert_same_rows(delta_rs_rows(table, version=2), rows)


def test_arrival_order_is_kept(table):
    tables.create(table, tables.EVENTS)
    for part in tables.events(40):
        tables.append(table, [part])

    cli.run("compact", table)

    (file,) = log.live_files(table)
    assert pq.read_table(log.data_path(table, file))["id"].to_pylist() == list(range(800))


@pytest.mark.parametrize("files", [0, 1])
def test_nothing_to_merge_is_success(table, files):
    untouched = log.contents(tables.small_files(table, files))
    done = cli.report("compact", table)
    assert (done["outcome"], done["version"], done["files_after"]) == ("nothing-to-do", None, files)
    assert log.contents(table) == untouched


def test_files_without_rows_are_removed(table):
    tables.append(tables.create(table, tables.EVENTS), [tables.EVENTS.empty_table()] * 3)
    assert cli.report("compact", table)["files_removed"] == 3
    assert delta_rs_rows(table) == []


def test_large_files_are_left_unless_all_is_given(table):
    tables.small_files(table, 3)
    (large,) = tables.append(table, tables.events(1, 10_000, first_id=60))
    rows = delta_rs_rows(table)

    assert cli.report("compact", table, "--small-size", "50k")["files_removed"] == 3
    assert large in log.live_files(table)
    assert cli.report("compact", table, "--small-size", "50k", "--all")["files_removed"] == 2
    assert_same_rows(delta_rs_rows(table), rows)


def test_all_splits_a_file_that_is_over_the_target(table):
    rows = delta_rs_rows(tables.small_files(table, 1, 60_000))
    cli.run("compact", table, "--all", "--target-size", "128k")
    assert len(log.live_files(table)) >= 4
    assert_same_rows(delta_rs_rows(table), rows)


@pytest.mark.parametrize("kib", [1, 7, 16, 50, 128, 300, 1024])
def test_outputs_are_near_the_target_and_a_second_run_commits_nothing(table, kib):
    rows = delta_rs_rows(tables.small_files(table, 150, 300))

    cli.run("compact", table, "--target-size", f"{kib}k")
    again = cli.report("compact", table, "--target-size", f"{kib}k")

    assert again["outcome"] == "nothing-to-do"
    sizes = [file["size"] for file in log.live_files(table)]
    assert sum(size < kib * 512 for size in sizes) <= 1
    assert kib < 16 or max(sizes) <= 1.5 * kib * 1024
    assert_same_rows(delta_rs_rows(table), rows)


def test_max_files_caps_each_merge(table):
    cli.run("compact", tables.small_files(table, 12), "--max-files", "4")
    assert [json.loads(file["stats"])["numRecords"] for file in log.live_files(table)] == [80, 80, 80]


@pytest.mark.parametrize(
    ("filters", "merged"),
    [
        (["day=a"], {"a"}),
        (["DAY=a"], {"a"}),
        (["day=a", "day=c d"], {"a", "c d"}),
        (["day=x=1"], {"x=1"}),
        (["day=A"], set()),
    ],
)
def test_where_picks_partitions(table, filters, merged):
    tables.partitioned(table, {"a": 2, "c d": 2, "x=1": 2})
    cli.run("compact", table, *(f"--where={text}" for text in filters))
    assert {day for day, count in tables.files_per_day(table).items() if count == 1} == merged


def test_where_on_two_columns_needs_both(table):
    tables.create(table, tables.EVENTS, ["day", "region"])
    for day, region in ["ax", "ay", "bx"]:
        tables.append(table, tables.events(2), {"day": day, "region": region})
    cli.run("compact", table, "--where", "region=x", "--where", "day=a")
    assert [file["partitionValues"] for file in log.our_files(table)] == [{"day": "a", "region": "x"}]


@pytest.mark.parametrize(("text", "status"), [("kind=view", 1), ("nowhere=1", 1), ("day", 2)])
def test_where_takes_only_partition_columns(table, text, status):
    untouched = log.contents(tables.partitioned(table, {"a": 2}))
    assert text.split("=")[0] in cli.run("compact", table, "--where", text, status=status).stderr
    assert log.contents(table) == untouched


def test_auto_waits_for_the_threshold(table):
    tables.partitioned(table, {"over": 30, "under": 29})
    cli.run("compact", table, "--auto")
    assert tables.files_per_day(table) == {"over": 1, "under": 29}
    assert log.read_commit(table)[0]["commitInfo"]["operationParameters"]["auto"] == "true"


def test_auto_merges_few_files_that_fill_a_target(table):
    tables.small_files(table, 6, 2_000)
    assert cli.report("compact", table, "--auto")["commits"] == 0
    assert cli.report("compact", table, "--auto", "--target-size", "100k")["commits"] == 1


def test_auto_leaves_a_much_larger_file_out(table):
    tables.small_files(table, 5)
    (larger,) = tables.append(table, tables.events(1, 10_000))
    assert cli.report("compact", table, "--auto", "--min-files", "5")["files_removed"] == 5
    assert larger in log.live_files(table)


@pytest.mark.parametrize("off", ["dredger.enabled", "delta.autoOptimize.autoCompact"])
def test_opting_out_stops_automatic_runs_only(table, off):
    tables.small_files(table, 30, properties={off: "false"})
    assert cli.report("compact", table, "--auto")["commits"] == 0
    assert cli.report("compact", table)["commits"] == 1


@pytest.mark.parametrize("storage", ["i", "u", "p"])
def test_deletion_vectors_are_applied_and_purged(table, storage):
    tables.small_files(table, 3, features=["deletionVectors"])
    first, second, _ = log.live_files(table)
    vector = tables.delete_rows(table, first, [0, 7], storage)["deletionVector"]
    tables.delete_rows(table, second, range(20), storage)
    rows = delta_rs_rows(table)

    done = cli.report("compact", table, "--verify")

    assert (done["rows"], done["deleted_rows_purged"]) == (len(rows), 22)
    assert vector in [file.get("deletionVector") for file in log.of_kind(log.read_commit(table), "remove")]
    assert [file.get("deletionVector") for file in log.live_files(table)] == [None]
    assert_same_rows(delta_rs_rows(table), rows)


def test_a_dry_run_predicts_and_prices_the_work_and_changes_nothing(table, tmp_path):
    untouched = log.contents(tables.partitioned(table, {"a": 3, "b": 2}))

    plan = cli.report("compact", table, "--dry-run")
    larger = cli.report("compact", tables.small_files(tmp_path / "larger", 50, 5_000), "--dry-run")
    text = cli.run("compact", table, "--dry-run").stdout

    assert log.contents(table) == untouched
    assert (plan["outcome"], plan["commits"], plan["version"]) == ("dry-run", 0, None)
    assert 0 < plan["estimated_seconds"] < larger["estimated_seconds"]
    assert 0 < plan["estimated_usd"] < larger["estimated_usd"] < 0.005
    assert plan["estimate"]["temporary_disk_bytes"] == 0
    assert plan["estimate"]["assumptions"] and all(line in text for line in plan["estimate"]["assumptions"])
    done = cli.report("compact", table)
    assert all(plan[key] == done[key] for key in ("files_removed", "bytes_removed", "files_added", "partitions"))
    assert done["estimate"] is None


def test_a_dry_run_prices_the_function_that_the_template_deploys(table):
    tables.partitioned(table, {"a": 3})
    deployed_mb = load_template()["Parameters"]["CompactMemoryMB"]["Default"]

    plan = cli.report("compact", table, "--dry-run")
    deployed = cli.report("compact", table, "--dry-run", "--memory", f"{deployed_mb}MiB")
    larger = cli.report("compact", table, "--dry-run", "--memory", "10GiB")

    assert plan["estimate"]["assumptions"] == deployed["estimate"]["assumptions"]
    assert plan["estimated_usd"] == deployed["estimated_usd"] < larger["estimated_usd"]
