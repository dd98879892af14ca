"""Jobs that workers share. A `watch` runs them one at a time, with the same handlers as a stack."""

import json
import re
import signal

import numpy as np
import pyarrow as pa
import pytest

from support import cli, log, skipping, tables
from support.net import wait_until
from support.readers import assert_same_rows, comparable, delta_rs_rows, duckdb_rows
from support.statistics import assert_true_statistics

TARGET = 64_000
MANUAL_ONLY = {"dredger.enabled": "false"}


def few_values(rng, ids):
    return np.where(rng.random(len(ids)) < 0.5, 7, rng.integers(0, 1000, len(ids)))


def rising(rng, ids):
    return ids + rng.integers(0, 50, len(ids))


def words(rng, ids):
    return pa.array([f"user-{number}" for number in rng.integers(0, 10**5, len(ids))], mask=rng.random(len(ids)) < 0.1)


@pytest.mark.parametrize(
    ("layout", "keys"),
    [
        ("--sort", {"a": skipping.skewed}),
        ("--sort", {"a": rising}),
        ("--sort", {"a": few_values}),
        ("--sort", {"a": words, "b": skipping.uniform}),
        ("--zorder", {"a": skipping.skewed, "b": skipping.uniform}),
        ("--zorder", {"a": words, "b": rising, "c": skipping.uniform}),
    ],
    ids=["skewed", "rising", "one-value-in-half", "text-with-nulls", "two-columns", "three-columns"],
)
def test_a_shared_sort_skips_nearly_as_well_as_one_full_sort(lake, watch, tmp_path, layout, keys):
    watch.once()
    stream = skipping.Stream(lake / "t", keys)
    stream.append(70 * TARGET, files=96)
    flags = [layout, ",".join(keys), "--target-size", TARGET]
    alone = tables.copy(stream.table, tmp_path / "alone")
    cli.run("compact", alone, *flags)

    # One worker may sort only 8 files together, so the partition is twelve times a group.
    ticket = watch.report("compact", stream.table, *flags, "--max-files", 8, "--enqueue", "--workers", 12, "--verify")
    watch.once()

    (job,) = watch.report("history", "--job", ticket["id"])["jobs"]
    assert (job["outcome"], job["workers"]) == ("committed", 12)
    # Once as pieces, and once for good.
    assert (job["files_removed"], len(log.our_versions(stream.table))) == (96, 1)
    assert len(tables.data_files(stream.table)) == 96 + job["files_added"]
    for column, share in stream.shares(alone).items():
        assert stream.shares()[column] <= 1.25 * share, column
    assert_same_rows(duckdb_rows(stream.table), comparable(stream.rows()))
    assert_true_statistics(stream.table, log.our_files(stream.table))


def test_waiting_shows_progress_and_the_price(lake, watch):
    table = tables.small_files(lake / "t", 64, rows=4_000, properties=MANUAL_ONLY)
    rows = delta_rs_rows(table)

    with watch.running() as running:
        wait_until(lambda: (watch.state / "watch.json").exists(), "the watch")
        text = watch.text("compact", table, "--enqueue", "--wait", "--workers", 8)
        assert running.stop() == 0

    assert re.search(r"it should cost .*\$0.01, and take about \d+ s", text)
    assert re.search(r"\d+% done by (8 workers|1 worker)", text)
    assert "with 8 workers" in text
    assert "its workers run 1 at a time" in text
    first, second = (log.read_commit(table, version)[0]["commitInfo"] for version in log.our_versions(table))
    assert second["timestamp"] - first["timestamp"] >= 10_000
    assert len(log.live_files(table)) == 1
    assert_same_rows(delta_rs_rows(table), rows)


def test_the_state_holds_no_value_from_the_rows_and_the_sample_is_as_private_as_they_are(lake, watch):
    watch.once()
    table = tables.create(lake / "t", pa.schema({"name": pa.string()}), properties=MANUAL_ONLY)
    for number in range(32):
        file = tables.write_file(table, pa.table({"name": [f"secret-{number}-{row}" for row in range(9)]}))
        bounds = {"minValues": {"name": "secret-"}, "maxValues": {"name": "secret-~"}}
        tables.commit(table, [{"add": {**file, "stats": json.dumps({"numRecords": 9, **bounds})}}])
        log.data_path(table, file).chmod(0o600)
    watch.report("compact", table, "--sort", "name", "--enqueue", "--workers", 4)
    seen, modes = {}, {}

    def look():
        for path in [*watch.state.rglob("*.json"), *table.glob("dredger-*.parquet")]:
            try:
                if path.suffix == ".json":
                    seen[path] = path.read_text()
                else:
                    modes[path.name.split(".")[1]] = path.stat().st_mode & 0o777
            except FileNotFoundError:
                pass
        return log.our_versions(table)

    with watch.running():
        wait_until(look, "the commit", interval=0)

    assert any("shares" in path.parts for path in seen)
    assert [path for path, text in seen.items() if "secret" in text] == []
    assert set(modes.values()) == {0o600}


def test_a_job_outlives_a_watch_that_is_killed_between_its_hops(lake, watch):
    watch.once()
    table = tables.small_files(lake / "t", 32, properties=MANUAL_ONLY)
    rows = delta_rs_rows(table)
    job = watch.report("compact", table, "--enqueue", "--workers", 4)["id"]
    with watch.running() as running:
        wait_until(lambda: any(line.get("requeued") for line in running.log()), "the workers' commit")
        running.stop(signal.SIGKILL)
    assert len(log.live_files(table)) == 4

    watch.once()

    assert watch.report("history", "--job", job)["jobs"][0]["outcome"] == "committed"
    assert (len(log.live_files(table)), list(watch.state.glob("jobs/inbox/*"))) == (1, [])
    assert_same_rows(delta_rs_rows(table), rows)


def test_a_queued_job_can_be_cancelled(lake, watch):
    watch.once()
    table = tables.small_files(lake / "t", 3)
    job = watch.report("compact", table, "--enqueue")["id"]

    assert watch.report("cancel", job.upper()) == {"id": job, "table": str(table), "outcome": "cancelled"}
    watch.once()

    assert watch.report("history", "--job", job)["jobs"][0]["outcome"] == "cancelled"
    assert log.our_versions(table) == []
    assert "there is no job 0123" in watch.text("cancel", "0123", status=1)
    done = watch.report("compact", table, "--enqueue")["id"]
    watch.once()
    assert "has ended already, as committed" in watch.text("cancel", done, status=1)


def test_workers_are_for_a_stack_or_its_estimate(table):
    tables.small_files(table)

    assert "add --enqueue or --dry-run" in cli.run("compact", table, "--workers", 4, status=2).stderr
    for count in ("0", "1001", "many"):
        assert "expected 1 to 1000" in cli.run("compact", table, "--dry-run", "--workers", count, status=2).stderr
    assert log.our_versions(table) == []


def test_a_thousand_workers_are_expected_to_clear_two_tebibytes_in_under_ten_minutes(table):
    """Only the log is real."""
    tables.create(table, tables.EVENTS)
    file = {"partitionValues": {}, "size": 64 << 20, "modificationTime": 0, "dataChange": True}
    tables.commit(table, ({"add": {**file, "path": f"{number}.parquet"}} for number in range(1 << 15)))

    one, hundred, thousand = (cli.report("compact", table, "--dry-run", "--workers", n) for n in (1, 100, 1000))

    assert [plan["estimate"]["workers"] for plan in (one, hundred, thousand)] == [1, 100, 1000]
    seconds = [plan["estimate"]["stack_seconds"] for plan in (one, hundred, thousand)]
    assert seconds[0] > 16 * 3600 > 100 * seconds[2]
    assert seconds[0] / 100 < seconds[1] < seconds[0] / 50
    # Lambda takes 200 seconds to reach a thousand instances, so no plan can use them all at once.
    assert seconds[0] / 1000 + 60 < seconds[2] < 600
    assert one["estimated_usd"] < thousand["estimated_usd"] < 1.3 * one["estimated_usd"]
