"""Workers, their committer and a budget in a deployed stack, with its roles enforced."""

import itertools
import json
from datetime import timedelta
from hashlib import md5

import pyarrow as pa
import pytest

from support.net import wait_until
from support.stack_iceberg import IcebergTable
from support.stack_table import DAY

FORMATS = ["delta", "iceberg"]
ROWS_PER_FILE = 50


def backlog(stack, kind, files):
    """A table with so many small files in one partition, from one commit."""
    ids = [number * 7919 % (files * ROWS_PER_FILE) for number in range(files * ROWS_PER_FILE)]
    rows = pa.table({"id": ids, "note": [md5(b"%d" % id).hexdigest() for id in ids], "day": [DAY] * len(ids)})
    parts = [rows.slice(start, ROWS_PER_FILE) for start in range(0, len(ids), ROWS_PER_FILE)]
    if kind == "iceberg":
        table = IcebergTable(stack.server, stack.bucket, "tables/events", {}).add_files(parts)
    else:
        table = stack.table().add_files(parts)
    assert table.files() == {DAY: files}
    return table


def deploy_for(deploy, kind, **parameters):
    return deploy(**{"DefaultMinFiles": 1000, **parameters, **({"Catalog": "glue"} if kind == "iceberg" else {})})


@pytest.mark.parametrize("kind", FORMATS)
def test_sixteen_workers_clear_a_partition_as_one_job(deploy, kind):
    stack = deploy_for(deploy, kind, MaxConcurrency=100)
    table = backlog(stack, kind, 240)
    stack.sweep()

    done = stack.dredger("compact", table.url, "--enqueue", "--workers", 16, "--wait")

    (job,) = stack.dredger("history")["jobs"]
    assert (done["outcome"], job["id"], job["workers"]) == ("committed", done["id"], 16)
    assert done["estimated_usd"] > 0
    assert len({record["share"] for record in stack.records() if record.get("message") == "worker"}) == 16
    times = table.times_of_our_commits()
    assert 1 <= len(times) <= 8
    assert all(later - earlier >= timedelta(seconds=10) for earlier, later in itertools.pairwise(times))
    assert table.files() == {DAY: 1}
    table.assert_rows_intact()
    assert stack.server.keys(stack.state_bucket, "jobs/rounds/") == {}
    stack.assert_nothing_failed()


@pytest.mark.parametrize("kind", FORMATS)
def test_a_large_backlog_is_sorted_by_workers_unasked(deploy, kind):
    stack = deploy_for(deploy, kind, DefaultSort="id", DefaultTargetSize="4000", DefaultMaxConcurrent=3)
    table = backlog(stack, kind, 60)

    stack.sweep()

    (job,) = stack.dredger("history")["jobs"]
    assert (job["reason"], job["outcome"], job["workers"], job["files_removed"]) == ("threshold", "committed", 3, 60)
    spans = sorted(table.spans_of_ids())
    assert len(spans) > 3
    assert all(earlier[1] < later[0] for earlier, later in itertools.pairwise(spans))
    table.assert_rows_intact()
    assert [key for key in table.objects() if ".pieces." in key or ".keys." in key] == []
    stack.assert_nothing_failed()


def test_a_job_is_cancelled_between_its_workers(deploy):
    stack = deploy_for(deploy, "delta", MaxConcurrency=2)
    table = backlog(stack, "delta", 240)
    job = stack.dredger("compact", table.url, "--enqueue", "--workers", 30)["id"]
    wait_until(lambda: stack.server.keys(stack.bucket, f"{table.key}/day={DAY}/dredger-"), "a worker's file")

    stack.dredger("cancel", job)
    stack.wait_until_idle()

    (record,) = stack.dredger("history")["jobs"]
    assert (record["outcome"], record["finished"], record["workers"]) == ("cancelled", True, 30)
    assert table.files() == {DAY: 240}
    table.assert_rows_intact()
    assert stack.server.keys(stack.state_bucket, "jobs/rounds/") == {}
    stack.assert_nothing_failed()


def test_manual_jobs_for_different_partitions_take_different_lanes(deploy):
    stack = deploy(DefaultMaxConcurrent=50)
    table = stack.table().write([f"d{number}" for number in range(8)], commits=2)
    functions = stack.server.functions
    for source in functions.list_event_source_mappings(FunctionName=f"{stack.name}-compact")["EventSourceMappings"]:
        functions.update_event_source_mapping(UUID=source["UUID"], Enabled=False)

    for number in range(8):
        stack.dredger("compact", table.url, "--enqueue", "--where", f"day=d{number}")

    assert len({json.loads(body)["lane"] for body in stack.take("compact.fifo")}) >= 5


def test_a_budget_holds_back_the_lesser_work_in_both_formats(deploy):
    stack = deploy(Catalog="glue")
    lesser = stack.table("tables/lesser").write(commits=5)
    better = backlog(stack, "iceberg", 30)
    stack.put_rules(b'budget = "$0.00009/day"')

    stack.sweep()
    stack.sweep("vacuum")

    assert (better.files(), lesser.files()) == ({DAY: 1}, {DAY: 5})
    assert "budget" in stack.status(lesser)["reason"]
    assert [job["outcome"] for job in stack.jobs("vacuum", lesser)] == ["done"]
    assert stack.dredger("compact", lesser.url, "--enqueue", "--wait")["outcome"] == "committed"
    better.assert_rows_intact()
    lesser.assert_rows_intact()
    stack.assert_nothing_failed()
