"""From PyIceberg's appends to a compacted and vacuumed table in Glue, with the roles enforced."""

import json

import pytest

from support.net import wait_until
from support.stack import InvocationError
from support.stack_iceberg import NO_HISTORY, IcebergTable
from support.stack_table import DAY, OTHER_DAY

ONE_OLD_METADATA_FILE = {
    "write.metadata.delete-after-commit.enabled": "true",
    "write.metadata.previous-versions-max": "1",
}


def test_appends_alone_compact_a_partition_and_the_night_frees_its_files(deploy, server):
    stack = deploy(Catalog="glue")
    stack.dredger("connect", stack.bucket)

    # Or the last event could be counted before its commit, and the fifth file wait a minute for the wake-up.
    with stack.batching_window():
        table = IcebergTable(server, stack.bucket, "tables/events", NO_HISTORY | ONE_OLD_METADATA_FILE)
        untouched = table.write(OTHER_DAY, commits=2).live_keys()
        table.write(DAY, commits=5)

    wait_until(lambda: stack.jobs("compact", table), "a compaction", interval=0.5)
    stack.wait_until_idle()
    assert [(job["reason"], job["outcome"]) for job in stack.jobs("compact", table)] == [("threshold", "committed")]
    assert table.operations() == ["append"] * 7 + ["replace"]
    assert table.files() == {DAY: 1, OTHER_DAY: 2}
    assert untouched < table.live_keys()
    assert len(table.keys_ending(".metadata.json")) == 2
    table.assert_rows_intact()
    replaced = table.keys_ending(".parquet") - table.live_keys()
    assert len(replaced) == 5

    stack.sweep("vacuum")

    assert [(job["reason"], job["outcome"]) for job in stack.jobs("vacuum", table)] == [("schedule", "done")]
    assert "append" not in table.operations()
    assert table.keys_ending(".parquet") == table.live_keys()
    assert table.keys_ending(".avro") == table.retained_manifest_keys()
    table.assert_rows_intact()
    lists = [server.read(stack.state_bucket, key) for key in server.keys(stack.state_bucket, "deleted/")]
    assert replaced < {json.loads(line)["key"] for lines in lists for line in lines.splitlines()}

    assert stack.status(table)["state"] == "healthy"
    history = {(job["table"], job["task"], job["outcome"]) for job in stack.dredger("history")["jobs"]}
    assert history == {(table.url, "compact", "committed"), (table.url, "vacuum", "done")}
    stack.assert_nothing_failed()


def test_a_table_is_untouched_until_its_catalog_is_named_and_the_mode_allows(deploy, server):
    stack = deploy()
    stack.dredger("connect", stack.bucket)
    table = IcebergTable(server, stack.bucket, "tables/events", NO_HISTORY).write(commits=5)
    outside = IcebergTable(server, stack.bucket, "tables-old/events", NO_HISTORY).write(commits=5)
    before = server.keys(stack.bucket)

    def sweep_both():
        stack.sweep()
        stack.sweep("vacuum")
        return [(job["task"], job["outcome"]) for task in ("compact", "vacuum") for job in stack.jobs(task, table)]

    assert sweep_both() == []
    assert stack.dredger("status")["tables"] == []
    assert server.keys(stack.bucket) == before

    stack.update(Catalog="glue", Mode="observe")

    assert sweep_both() == [("compact", "dry-run"), ("vacuum", "dry-run")]
    assert stack.status(table) and not stack.status(outside)
    assert server.keys(stack.bucket) == before
    stack.assert_nothing_failed()


def test_a_manual_job_for_a_table_that_the_stack_has_not_found_says_what_to_do(deploy, server):
    stack = deploy()
    table = IcebergTable(server, stack.bucket, "tables/events", {}).write(commits=2)

    assert "Catalog parameter" in stack.dredger("compact", table.url, "--enqueue", status=1)["error"]
    with pytest.raises(InvocationError, match="Catalog parameter"):
        stack.invoke("compact", {"table": table.url})

    stack.update(Catalog="glue")
    stack.dredger("confirm")
    stack.sweep()

    assert stack.dredger("compact", table.url, "--enqueue", "--wait=90s")["outcome"] == "committed"
    assert table.files() == {DAY: 1}
    table.assert_rows_intact()
