"""Ordered files that overlap are sorted together again, until there is nothing left to gain."""

import json
import time

import numpy as np
import pyarrow as pa
import pytest

from support import cli, log, tables
from support.readers import assert_same_rows, comparable, delta_rs_rows, duckdb_rows
from support.skipping import Stream, skewed, uniform
from support.statistics import assert_true_statistics

TARGET = 32 << 10
KEYS = {"--sort": {"a": uniform}, "--zorder": {"a": uniform, "b": skewed}}
# How many times the bytes that it does after `--all` a point query may need, once the job is finished.
FINISHED = {"--sort": 2, "--zorder": 1.25}
LAST_PASS = "--auto", "--cold-after", "1s"
both_orders = pytest.mark.parametrize("order", KEYS)


def layout(stream, order):
    return order, ",".join(stream.keys), "--target-size", TARGET


def compact(stream, order, *flags):
    return cli.report("compact", stream.table, *layout(stream, order), *flags)


def best_share(stream, order):
    copy = tables.copy(stream.table, stream.table.with_name(f"all-{log.latest_version(stream.table)}"))
    cli.run("compact", copy, "--all", *layout(stream, order))
    return stream.share(copy)


def retag(table, tags):
    """Commit every live file again, with `tags` as its only ones."""
    tables.commit(table, [{"add": {**file, "tags": tags, "dataChange": False}} for file in log.live_files(table)])


def first_release_tags(stream, order):
    columns = json.dumps([[name] for name in stream.keys], separators=(",", ":"))
    return {"dredger.layout": f"1:{order[2:]}:{columns}"}


def decayed(table, order, keys=None, files=24):
    """As the first release left a table: full files, each sorted alone and so spanning every key."""
    stream = Stream(table, keys or KEYS[order])
    stream.append(files * TARGET * 0.9, files)
    added = []
    for file, part in zip(log.live_files(table), stream.parts, strict=True):
        stats = {"numRecords": part.num_rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
        for name in stream.keys:
            stats["nullCount"][name] = part[name].null_count
            if values := part[name].drop_null().to_pylist():
                stats["minValues"][name], stats["maxValues"][name] = min(values), max(values)
        added.append({"add": {**file, "stats": json.dumps(stats, default=lambda moment: moment.isoformat())}})
    tables.commit(table, added)
    retag(table, first_release_tags(stream, order))
    return stream


def assert_rows_kept(stream):
    rows = comparable(stream.rows())
    assert_same_rows(delta_rs_rows(stream.table), rows)
    assert_same_rows(duckdb_rows(stream.table), rows)


def diagnosis(stream, order):
    report = cli.report("doctor", stream.table, *layout(stream, order))
    return {it["column"]: it["share"] for it in report["clustering"]}, [it["code"] for it in report["findings"]]


@both_orders
def test_steady_runs_keep_skipping_and_the_last_pass_finishes(table, order):
    stream, rewritten = Stream(table, KEYS[order]), 0
    for batch in range(1, 33):
        stream.append(0.9 * TARGET, files=2)
        rewritten += compact(stream, order, "--auto", "--min-files", 2)["bytes_removed"]
        if batch in (20, 26, 32):
            best = best_share(stream, order)
            assert stream.share() <= (0.3 if order == "--sort" else 2 * best), f"after batch {batch}"

    time.sleep(1.1)
    rewritten += compact(stream, order, *LAST_PASS)["bytes_removed"]

    assert stream.share() <= FINISHED[order] * best
    assert rewritten <= 6 * stream.bytes_ingested
    assert compact(stream, order, *LAST_PASS)["outcome"] == "nothing-to-do"
    assert_rows_kept(stream)


@both_orders
def test_a_manual_run_finishes_the_job_on_files_of_the_first_release(table, order):
    stream = decayed(table, order)
    assert stream.share() > 0.95

    compact(stream, order)

    assert stream.share() <= FINISHED[order] * best_share(stream, order)
    assert compact(stream, order)["outcome"] == "nothing-to-do"
    assert_rows_kept(stream)
    assert_true_statistics(table, log.live_files(table))


@both_orders
def test_an_automatic_run_notices_overlap_though_no_file_is_small(table, order):
    stream = decayed(table, order)
    compact(stream, order, "--auto")
    assert stream.share() <= 2 * best_share(stream, order)


@both_orders
def test_files_of_the_first_release_that_do_not_overlap_are_left_alone(table, order):
    stream = decayed(table, order)
    compact(stream, order, "--all")
    tags = first_release_tags(stream, order)
    assert all(file["tags"].items() > tags.items() for file in log.live_files(table))
    retag(table, tags)
    assert compact(stream, order)["outcome"] == "nothing-to-do"


@both_orders
def test_it_converges_in_groups_much_smaller_than_the_partition(table, order):
    stream = decayed(table, order, files=32)

    compact(stream, order, "--max-files", 8)

    assert stream.share() <= FINISHED[order] * best_share(stream, order)
    assert compact(stream, order, "--max-files", 8)["outcome"] == "nothing-to-do"
    assert_rows_kept(stream)


CANNOT_BE_NARROWED = {
    "constant": lambda rng, ids: np.full(len(ids), 7),
    "one-heavy-value": lambda rng, ids: np.where(rng.random(len(ids)) < 0.9, 500_000, uniform(rng, ids)),
    "two-values": lambda rng, ids: rng.choice([0, 10**6], len(ids)),
    "three-values": lambda rng, ids: rng.choice(["buy", "click", "view"], len(ids)),
    "nulls": lambda rng, ids: pa.nulls(len(ids), pa.int64()),
}


@both_orders
@pytest.mark.parametrize("kind", CANNOT_BE_NARROWED)
def test_it_stops_on_data_that_cannot_be_narrowed(table, order, kind):
    stream = decayed(table, order, dict.fromkeys(KEYS[order], CANNOT_BE_NARROWED[kind]), files=12)

    rewritten = compact(stream, order)["bytes_removed"]

    # Where all keys are alike, the log shows beforehand that sorting gains nothing.
    assert rewritten <= (0 if kind in ("constant", "nulls") else 2 * stream.bytes_ingested)
    assert compact(stream, order)["outcome"] == "nothing-to-do"


TYPED_KEYS = {
    "string": lambda rng, ids: [f"customer-{number:07}" for number in uniform(rng, ids)],
    "date": lambda rng, ids: pa.array(rng.integers(18_000, 20_000, len(ids), dtype="int32"), pa.date32()),
    "timestamp": lambda rng, ids: pa.array((1_700_000_000 + uniform(rng, ids)) * 10**6, pa.timestamp("us", "UTC")),
}


@pytest.mark.parametrize("kind", TYPED_KEYS)
def test_overlap_is_seen_in_keys_of_other_types(table, kind):
    stream = decayed(table, "--sort", {"a": TYPED_KEYS[kind]}, files=12)

    compact(stream, "--sort")

    assert stream.share() < 0.12
    # Bounds that could not be read would count as spanning everything.
    assert diagnosis(stream, "--sort")[0] == pytest.approx(stream.shares(), abs=0.03)
    assert_rows_kept(stream)


def test_a_key_that_follows_arrival_is_sorted_only_once(table):
    stream = Stream(table, {"a": lambda rng, ids: ids})
    for _ in range(10):
        stream.append(0.8 * TARGET, files=2)
        assert compact(stream, "--sort", "--auto", "--min-files", 2)["files_removed"] == 2
    assert compact(stream, "--sort")["outcome"] == "nothing-to-do"


@both_orders
def test_a_small_append_keeps_most_files(table, order):
    stream = decayed(table, order)
    compact(stream, order)
    before = log.live_paths(table)

    stream.append(0.5 * TARGET)
    assert compact(stream, order)["outcome"] == "committed"

    assert len(before & log.live_paths(table)) >= 0.9 * len(before)


@both_orders
def test_the_doctor_and_a_dry_run_tell_what_a_point_query_needs(table, order):
    stream = decayed(table, order)
    before, (told_before, findings_before) = stream.shares(), diagnosis(stream, order)
    forecast = compact(stream, order, "--dry-run")["estimate"]["skipping"]

    compact(stream, order)

    after, (told_after, findings_after) = stream.shares(), diagnosis(stream, order)
    assert "poorly-clustered" in findings_before and "poorly-clustered" not in findings_after
    assert told_before == pytest.approx(before, rel=0.1)
    assert told_after == pytest.approx(after, rel=0.2)
    assert {it["column"]: it["share_before"] for it in forecast} == pytest.approx(before, rel=0.1)
    assert {it["column"]: it["share_after"] for it in forecast} == pytest.approx(after, rel=0.25)


def test_sorting_keys_with_a_long_common_start_skips(table):
    def urls(rng, ids):
        return [f"https://www.example.com/products/category/item/{item:06}" for item in uniform(rng, ids)]

    stream = Stream(table, {"a": urls})
    stream.append(10 * TARGET)

    compact(stream, "--sort")

    assert stream.share() < 0.2
    assert_same_rows(delta_rs_rows(table), comparable(stream.rows()))
