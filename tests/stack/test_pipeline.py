"""From a commit or a schedule to a compacted and vacuumed table, with nobody's help."""

import json
import time

import pytest

from support.net import wait_until
from support.proxy import proxy_to
from support.stack_table import DAY, NO_RETENTION, OTHER_DAY


def test_commits_alone_compact_the_partition_over_its_threshold(deploy):
    stack = deploy(DefaultMinFiles="", DefaultCooldown="", DefaultWriters="")
    stack.dredger("connect", stack.bucket)
    table = stack.table().write([OTHER_DAY], commits=3)
    untouched = table.live_keys()

    table.write([DAY], commits=30)

    wait_until(table.our_commits, "a compaction", interval=0.5)
    stack.wait_until_idle()
    assert table.files() == {DAY: 1, OTHER_DAY: 3}
    assert untouched < table.live_keys()
    assert [(job["reason"], job["outcome"]) for job in stack.jobs("compact", table)] == [("threshold", "committed")]
    table.assert_rows_intact()


def test_a_partition_that_fills_during_its_cooldown_gets_its_job_afterwards(deploy):
    stack = deploy(DefaultCooldown="6s")
    stack.dredger("connect", stack.bucket)
    table = stack.table().write(commits=5)
    wait_until(table.our_commits, "the first compaction")

    table.write(commits=5)

    wait_until(lambda: table.our_commits() == 2, "the second compaction", interval=0.5)
    assert table.files()[DAY] < 5
    table.assert_rows_intact()


def test_a_bucket_can_notify_the_count_queue_itself(deploy, server):
    stack = deploy(EventsEnabled="false")
    notification = {"QueueArn": stack.outputs["CountQueueArn"], "Events": ["s3:ObjectCreated:*"]}
    server.s3.put_bucket_notification_configuration(
        Bucket=stack.bucket, NotificationConfiguration={"QueueConfigurations": [notification]}
    )

    table = stack.table("tables/click stream").write(commits=5)

    wait_until(table.our_commits, "a compaction")
    stack.wait_until_idle()
    assert table.files() == {DAY: 1}


def test_a_backlog_too_long_for_one_invocation_is_cleared_over_several(deploy, server):
    stack = deploy(TimeoutSeconds=10, DefaultMaxConcurrent=1, CompactMemoryMB=512)
    days = [f"day-{number}" for number in range(160)]
    table = stack.table().write(days, commits=5)

    # Latency makes the backlog long on any machine, however fast.
    with proxy_to(server.port, delay=0.25) as slow:
        stack.set_variables("compact", AWS_ENDPOINT_URL_S3=slow.url)
        stack.invoke("sweep", {"task": "compact"})
        # An invocation that timed out would leave its job in the queue for far longer than this.
        stack.wait_until_idle(timeout=240)

    jobs, files = stack.jobs("compact", table), table.files()
    assert len(jobs) >= 3 and [job["hops"] for job in jobs] == list(range(len(jobs)))
    assert {job["outcome"] for job in jobs[:-1]} == {"out-of-time"}
    # A merge that is cut short may leave a partition with a few files, but not with its threshold.
    assert files.keys() == set(days) and max(files.values()) < 5
    # Every output is in some job's count, unless a job says that it could not learn how its commit ended.
    uncounted = len(table.data_keys()) - 5 * len(days) - sum(job["files_added"] for job in jobs)
    is_in_doubt = any("may have landed" in job.get("problem", "") for job in jobs)
    assert uncounted > 0 if is_in_doubt else uncounted == 0
    table.assert_rows_intact()


def test_a_job_that_spends_its_time_waiting_for_our_last_commit_carries_on(deploy):
    """Each requeued job starts this way on S3, since it follows a commit that has yet to settle."""
    stack = deploy(TimeoutSeconds=10, DefaultWriters="")
    table = stack.table().write([DAY, OTHER_DAY], commits=2)

    for day in (DAY, OTHER_DAY):
        stack.dredger("compact", table.url, "--enqueue", "--where", f"day={day}")

    stack.wait_until_idle(timeout=40)
    assert table.files() == {DAY: 1, OTHER_DAY: 1}
    assert sum(stack.metric("Failures")) == 0


def test_under_any_a_job_is_held_until_a_writer_has_built_on_our_last_commit(deploy):
    stack = deploy(DefaultWriters="any", DefaultCooldown="0s")
    table = stack.table(properties=NO_RETENTION).write([DAY, OTHER_DAY], commits=5)
    written = table.data_keys()
    stack.invoke("compact", {"table": table.url, "where": [f"day={DAY}"]})
    # S3 dates a commit to the second.
    time.sleep(1.1)

    stack.sweep()
    stack.sweep("vacuum")

    assert table.files() == {DAY: 1, OTHER_DAY: 5}
    assert table.data_keys() > written
    assert sum(stack.metric("Failures")) == 0

    table.write([OTHER_DAY])

    assert stack.invoke("compact", {"table": table.url})["outcome"] == "committed"
    table.assert_rows_intact()


@pytest.mark.extended
def test_a_sweep_too_long_for_one_invocation_reaches_every_table(deploy, server):
    stack = deploy(TimeoutSeconds=10)
    tables = [stack.table(f"tables/{number}") for number in range(40)]

    with proxy_to(server.port, delay=0.4) as slow:
        stack.set_variables("sweep", AWS_ENDPOINT_URL_S3=slow.url)
        first = stack.invoke("sweep", {"task": "compact"})
        stack.wait_until_idle(timeout=120)

    assert first["outcome"] == "out-of-time"
    assert {entry["table"] for entry in stack.dredger("status")["tables"]} == {table.url for table in tables}


@pytest.mark.extended
def test_the_schedules_alone_compact_and_vacuum(deploy):
    stack = deploy(EventsEnabled="false", SweepSchedule="rate(1 minute)", VacuumSchedule="rate(1 minute)")
    stack.dredger("connect", stack.bucket)
    table = stack.table(properties=NO_RETENTION).write(commits=2)
    expired = table.live_keys()
    table.write(mode="overwrite").write(commits=5)

    wait_until(lambda: stack.jobs("compact", table) and stack.jobs("vacuum", table), "both schedules", 150, interval=1)

    stack.wait_until_idle()
    assert table.files() == {DAY: 1}
    assert not expired & table.data_keys()
    assert stack.jobs("vacuum", table)[0]["reason"] == "schedule"
    table.assert_rows_intact()


def test_events_can_be_switched_off(deploy):
    stack = deploy(EventsEnabled="false")
    stack.dredger("connect", stack.bucket)
    table = stack.table().write(commits=6)

    stack.wait_until_idle()
    assert stack.log() == []

    stack.sweep()
    assert table.files() == {DAY: 1}


def test_the_nightly_sweep_frees_what_compaction_replaced_and_lists_it(stack, server):
    table, kept = stack.table(properties=NO_RETENTION).write(commits=12), stack.table("tables/a/kept").write(commits=5)
    replaced = table.live_keys()
    stack.sweep()
    assert table.files() == kept.files() == {DAY: 1}
    # S3 dates a commit to the second.
    time.sleep(1.1)

    stack.sweep("vacuum")

    assert table.data_keys() == table.live_keys()
    assert len(kept.data_keys()) == 6
    lists = server.keys(stack.state_bucket, "deleted/")
    assert all(key.startswith(f"deleted/{table.key}/") for key in lists)
    listed = [json.loads(line) for key in lists for line in server.read(stack.state_bucket, key).splitlines()]
    assert sorted(entry["key"] for entry in listed) == sorted(replaced)
    assert [key for key in table.objects() if ".checkpoint." in key]
    table.assert_rows_intact()


def test_the_sweep_gives_a_cold_partition_its_last_pass(deploy):
    stack = deploy(DefaultColdAfter="1s")
    table = stack.table().write(commits=3)
    stack.sweep()
    time.sleep(2)

    stack.sweep()

    assert table.files() == {DAY: 1}
    assert [job["reason"] for job in stack.jobs("compact", table)] == ["cold"]
