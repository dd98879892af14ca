"""What the functions accept, by queue and by hand, and what becomes of the rest."""

import json

import pytest

from support.net import wait_until
from support.paths import ROOT
from support.stack import InvocationError
from support.stack_table import DAY, NO_RETENTION, OTHER_DAY

EVENTS = sorted((ROOT / "events").glob("*.json"))


def job(table, task="compact", **fields):
    started = {"started": "2026-01-01T12:00:00Z", "hops": 0}
    return json.dumps({"version": 1, "table": table, "task": task, "reason": "manual", **started, **fields})


def test_every_sample_event_has_its_effect(deploy):
    stack = deploy(DataBucket="my-lake", DefaultCooldown="0s")
    table = stack.table()

    for path in EVENTS:
        function = path.stem.split("-")[0]
        table.write(commits=5)
        compactions, vacuums = table.our_commits(), len(stack.jobs("vacuum", table))

        reply = stack.invoke(function, json.loads(path.read_text()))

        stack.wait_until_idle()
        vacuumed = function == "vacuum" or path.stem == "sweep-nightly"
        compacted = not (vacuumed or "dry-run" in path.stem or "test-event" in path.stem)
        assert table.our_commits() == compactions + compacted, path.name
        assert len(stack.jobs("vacuum", table)) == vacuums + vacuumed, path.name
        if "-sqs-" in path.stem:
            assert reply == {"batchItemFailures": []}, path.name
    table.assert_rows_intact()


def test_malformed_messages_become_dead_letters_and_hold_nothing_up(stack):
    tables = [stack.table(f"tables/{name}").write(commits=5) for name in ("woken", "enqueued")]
    events = {"count": ["not json", '{"version": 1, "wake": 7}'], "sweep": ['{"version": 1, "task": "dance"}']}
    jobs = {"compact.fifo": ["[]", job(tables[1].url, version=99)], "vacuum.fifo": ['{"table": 1}']}

    for queue, bodies in (events | jobs).items():
        for body in bodies:
            stack.send(queue, body)
    stack.send("count", json.dumps({"version": 1, "wake": tables[0].url}))
    stack.send("compact.fifo", job(tables[1].url, partitions=None))

    stack.wait_until_idle()
    assert [table.files() for table in tables] == [{DAY: 1}, {DAY: 1}]
    assert sorted(stack.take("dead-events")) == sorted(body for bodies in events.values() for body in bodies)
    assert sorted(stack.take("dead-jobs.fifo")) == sorted(body for bodies in jobs.values() for body in bodies)
    errors = "".join(stack.errors())
    assert "dance" in errors and "99" in errors


def test_tables_outside_the_bucket_and_prefix_are_refused(deploy):
    stack, neighbour = deploy(), deploy()
    beside = stack.table("tables-old/events", NO_RETENTION).write(commits=5)
    elsewhere = neighbour.table(properties=NO_RETENTION).write(commits=5)
    before = beside.objects(), elsewhere.objects()
    urls = [beside.url, elsewhere.url, f"s3://{stack.bucket}/tables/../tables-old/events"]

    for task in ("compact", "vacuum"):
        for url in urls:
            stack.send(f"{task}.fifo", job(url, task))
            with pytest.raises(InvocationError) as refusal:
                stack.invoke(task, {"table": url})
            # The function's own check must get there before its role does.
            assert "AccessDenied" not in str(refusal.value)
    event = (ROOT / "events" / "count-eventbridge.json").read_text()
    stack.send("count", event.replace("my-lake", neighbour.bucket))
    stack.send("count", event.replace("my-lake", stack.bucket).replace("tables/", "tables-old/"))

    stack.wait_until_idle()
    assert len(stack.take("dead-jobs.fifo")) == 2 * len(urls)
    assert (beside.objects(), elsewhere.objects()) == before
    assert not [line for line in stack.log() if "AccessDenied" in line]
    assert stack.dredger("status")["tables"] == []


def test_a_dead_job_runs_when_it_is_sent_back(stack, server):
    """MiniStack lacks StartMessageMoveTask, so the test moves the message as that would."""
    table = stack.table().write(commits=3)
    outage = {"Effect": "Deny", "Action": "s3:GetObject", "Resource": f"arn:aws:s3:::{stack.bucket}/*"}
    # Or the function would put minutes between the five attempts.
    no_delay = {"Effect": "Deny", "Action": "sqs:ChangeMessageVisibility", "Resource": "*"}
    server.sqs.set_queue_attributes(QueueUrl=stack.queue_url("compact.fifo"), Attributes={"VisibilityTimeout": "1"})
    with stack.extra_policy("compact", outage, no_delay):
        stack.dredger("compact", table.url, "--enqueue")
        (body,) = wait_until(lambda: stack.take("dead-jobs.fifo"), "a dead letter", interval=0.5)
    assert table.files() == {DAY: 3}
    assert sum(stack.metric("Failures")) > 0

    server.sqs.set_queue_attributes(QueueUrl=stack.queue_url("compact.fifo"), Attributes={"VisibilityTimeout": "960"})
    stack.send("compact.fifo", body)

    stack.wait_until_idle()
    assert table.files() == {DAY: 1}


def test_a_manual_compaction_returns_its_report(stack):
    table = stack.table().write([DAY, OTHER_DAY], commits=3)
    before = table.objects()

    planned = stack.invoke("compact", {"table": table.url, "dry_run": True})
    assert (planned["outcome"], planned["files_removed"], planned["files_added"]) == ("dry-run", 6, 2)
    assert planned["estimated_usd"] > 0
    assert stack.invoke("compact", {"table": table.url, "auto": True})["outcome"] == "nothing-to-do"
    assert table.objects() == before

    done = stack.invoke("compact", {"table": table.url, "where": [f"day={DAY}"], "settings": {"compression": "snappy"}})
    assert (done["outcome"], done["files_removed"], done["rows"]) == ("committed", 3, 30)
    assert table.files() == {DAY: 1, OTHER_DAY: 3}
    assert [key.endswith(".snappy.parquet") for key in table.live_keys() if "/dredger-" in key] == [True]
    table.assert_rows_intact()


def test_a_manual_vacuum_needs_consent_for_a_short_retention(stack):
    table = stack.table().write(commits=2).write(mode="overwrite")
    before = table.objects()
    consent = {"retain": "0h", "allow-short-retention": "true"}

    with pytest.raises(InvocationError, match="allow-short-retention"):
        stack.invoke("vacuum", {"table": table.url, "settings": {"retain": "0h"}})
    dry_run = {"table": table.url, "dry_run": True, "settings": consent}
    wait_until(lambda: stack.invoke("vacuum", dry_run)["files_deleted"] == 2, "the files to expire", 10)
    assert table.objects() == before

    done = stack.invoke("vacuum", {"table": table.url, "settings": consent})
    assert (done["outcome"], done["files_deleted"], done["log"]["log_files_deleted"]) == ("done", 2, 0)
    assert table.data_keys() == table.live_keys()
    table.assert_rows_intact()


def test_a_mistake_in_a_manual_invocation_is_named(stack):
    table = stack.table().write(commits=2)
    mistakes = {
        # Ignoring this one would do for real what was meant as a rehearsal.
        "dryrun": {"dryrun": True},
        "target-size": {"settings": {"target-size": "big"}},
        "min-files": {"settings": {"min-file": "3"}},
        "month": {"where": ["month=1"]},
    }

    for named, fields in mistakes.items():
        with pytest.raises(InvocationError, match=named):
            stack.invoke("compact", {"table": table.url, **fields})
    assert table.our_commits() == 0
