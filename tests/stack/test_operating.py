"""The operator's controls: modes, rules, status, --enqueue and connect."""

import codecs
import json
import time
from contextlib import suppress

from support.net import wait_until
from support.paths import ROOT
from support.stack import InvocationError
from support.stack_table import DAY, NO_RETENTION, OTHER_DAY


def test_observe_mode_reports_and_changes_nothing(deploy):
    stack = deploy(Mode="observe")
    table = stack.table(properties=NO_RETENTION).with_work()
    before = table.objects()

    stack.sweep()
    stack.sweep("vacuum")
    compacted, vacuumed = (stack.invoke(function, {"table": table.url}) for function in ("compact", "vacuum"))

    assert table.objects() == before
    assert (compacted["files_removed"], vacuumed["files_deleted"]) == (5, 1)
    for task in ("compact", "vacuum"):
        outcomes = [job["outcome"] for job in stack.jobs(task, table)]
        assert len(outcomes) >= 2 and set(outcomes) == {"dry-run"}
    assert stack.status(table)["small_files"] == 5
    assert not any(stack.metric("FilesRewritten") + stack.metric("FilesFreed") + stack.metric("Failures"))


def test_compact_mode_deletes_nothing(deploy):
    stack = deploy(Mode="compact")
    table = stack.table(properties=NO_RETENTION).with_work()
    before = table.objects()

    stack.sweep()
    stack.sweep("vacuum")

    assert table.files() == {DAY: 1}
    assert table.objects().items() > before.items()
    assert [job["outcome"] for job in stack.jobs("vacuum", table)] == ["dry-run"]


def test_vacuum_warns_when_a_versioned_bucket_frees_nothing(deploy, server):
    stack = deploy(Mode="observe")
    server.s3.put_bucket_versioning(Bucket=stack.bucket, VersioningConfiguration={"Status": "Enabled"})
    table = stack.table(properties=NO_RETENTION).with_work()

    (warning,) = stack.invoke("vacuum", {"table": table.url})["warnings"]
    assert "versioned" in warning

    rule = {"Status": "Enabled", "Filter": {"Prefix": ""}, "NoncurrentVersionExpiration": {"NoncurrentDays": 7}}
    server.s3.put_bucket_lifecycle_configuration(Bucket=stack.bucket, LifecycleConfiguration={"Rules": [rule]})
    assert stack.invoke("vacuum", {"table": table.url})["warnings"] == []


def test_the_example_rules_choose_tables_and_settings(stack):
    # As Notepad saves it.
    stack.put_rules(codecs.BOM_UTF8 + (ROOT / "rules.example.toml").read_bytes().replace(b"\n", b"\r\n"))
    names = ("scratch/mine", "scratch/shared", "events", "finance/ledger")
    tables = {name: stack.table(f"tables/{name}").write(commits=5) for name in names}

    stack.sweep()
    stack.sweep("vacuum")

    files = {name: table.files()[DAY] for name, table in tables.items()}
    assert files == {"scratch/mine": 5, "scratch/shared": 1, "events": 5, "finance/ledger": 1}
    assert [name for name, table in tables.items() if not stack.jobs("vacuum", table)] == ["scratch/mine"]
    assert stack.invoke("vacuum", {"table": tables["finance/ledger"].url})["retention_seconds"] == 30 * 86400

    tables["events"].write(commits=5)
    stack.sweep()
    assert tables["events"].files() == {DAY: 1}


def test_pausing_stops_automatic_work_but_not_manual(stack):
    stack.put_rules(b"paused = true")
    stack.dredger("connect", stack.bucket)
    table, by_hand = stack.table(properties=NO_RETENTION).with_work(), stack.table("tables/by-hand").write(commits=2)
    before = table.objects()

    stack.sweep()
    stack.sweep("vacuum")
    # A job that was already in the queue when the pause began.
    queued = json.loads((ROOT / "events" / "compact-sqs-job.json").read_text())["Records"][0]["body"]
    stack.send("compact.fifo", queued.replace("my-lake", stack.bucket))
    stack.dredger("compact", by_hand.url, "--enqueue")
    stack.wait_until_idle()
    assert table.objects() == before
    assert by_hand.files() == {DAY: 1}

    stack.put_rules(b"paused = false")
    stack.sweep()
    assert table.files() == {DAY: 1}


def test_broken_rules_stop_automatic_work_and_say_why(stack):
    stack.put_rules(b'[[rule]]\npath = "tables/**"\ntarget-sise = "64m"\n')
    table = stack.table(properties=NO_RETENTION).with_work()
    before = table.objects()
    event = json.loads((ROOT / "events" / "count-eventbridge.json").read_text().replace("my-lake", stack.bucket))

    for function, payload in [("count", event), ("sweep", {"task": "compact"}), ("sweep", {"task": "vacuum"})]:
        with suppress(InvocationError):
            stack.invoke(function, payload)
    stack.wait_until_idle()

    assert table.objects() == before
    errors = stack.errors()
    assert len(errors) >= 3 and all("rules.toml" in error and "target-sise" in error for error in errors)

    stack.put_rules(b"")
    stack.sweep()
    assert table.files() == {DAY: 1}


def test_status_shows_backlog_success_and_refusal_and_one_bad_table_stops_no_other(stack):
    refused = stack.table("tables/a-refused", {"dredger.targetSize": "huge"}).write(commits=5)
    compacted = stack.table("tables/compacted").write(commits=5)
    waiting = stack.table("tables/waiting").write([DAY, OTHER_DAY], commits=2)

    stack.sweep()
    stack.sweep()

    status = {entry["table"]: entry for entry in stack.dredger("status")["tables"]}
    assert status.keys() == {refused.url, compacted.url, waiting.url}
    assert "dredger.targetSize" in status[refused.url]["last_refusal"]["detail"]
    assert refused.files() == {DAY: 5}
    assert (status[compacted.url]["version"], status[compacted.url]["small_files"]) == (6, 1)
    assert status[compacted.url]["last_success"]["task"] == "compact"
    assert status[compacted.url]["last_refusal"] is None
    backlog = status[waiting.url]
    assert (backlog["small_files"], backlog["partitions_due"], backlog["last_success"]) == (4, 0, None)
    sizes = (stack.server.s3.head_object(Bucket=stack.bucket, Key=key)["ContentLength"] for key in waiting.live_keys())
    assert backlog["small_bytes"] == sum(sizes)


def test_status_names_a_stack_that_does_not_exist(stack):
    assert "no-such-stack" in stack.dredger("status", "--stack", "no-such-stack", status=1)["error"]


def test_enqueue_hands_work_to_the_stack(stack):
    table = stack.table().write([DAY, OTHER_DAY], commits=2)

    assert stack.dredger("compact", table.url, "--enqueue", "--where", f"day={DAY}")["enqueued"] == ["compact"]
    stack.wait_until_idle()
    assert table.files() == {DAY: 1, OTHER_DAY: 2}

    assert stack.dredger("maintain", table.url, "--enqueue")["enqueued"] == ["compact", "vacuum"]
    stack.wait_until_idle()
    assert table.files() == {DAY: 1, OTHER_DAY: 1}
    assert len(table.data_keys()) == 6

    time.sleep(1.1)
    stack.dredger("vacuum", table.url, "--enqueue", "--retain", "0h", "--allow-short-retention")
    stack.wait_until_idle()
    assert table.data_keys() == table.live_keys()
    assert {job["reason"] for task in ("compact", "vacuum") for job in stack.jobs(task, table)} == {"manual"}
    table.assert_rows_intact()


def test_enqueue_takes_a_whole_prefix_but_for_what_the_stacks_rules_exclude(stack):
    first, second, held = (stack.table(f"tables/{name}").write(commits=2) for name in ("a", "deep/b", "held"))
    stack.put_rules(b'[[rule]]\npath = "tables/held"\nexclude = true\n')

    done = stack.dredger("compact", f"s3://{stack.bucket}/tables", "--recursive", "--enqueue", "--wait=90s")

    outcomes = {entry["table"]: entry["outcome"] for entry in done["tables"]}
    assert outcomes == {first.url: "committed", second.url: "committed", held.url: "excluded"}
    assert [table.files() for table in (first, second, held)] == [{DAY: 1}, {DAY: 1}, {DAY: 2}]


def test_undelete_brings_back_what_the_stacks_vacuum_deleted(stack, server):
    server.s3.put_bucket_versioning(Bucket=stack.bucket, VersioningConfiguration={"Status": "Enabled"})
    table = stack.table(properties=NO_RETENTION).with_work()
    before = table.objects()
    stack.sweep("vacuum")
    (deleted,) = before.keys() - table.objects().keys()

    done = stack.dredger("undelete", table.url, "--since", "1h")

    assert [f"{table.key}/{name}" for name in done["files"]] == [deleted]
    assert table.objects()[deleted] == before[deleted]


def test_enqueue_refuses_a_table_that_is_not_the_stacks(stack):
    table = stack.table("elsewhere/events").write(commits=2)

    assert "tables" in stack.dredger("compact", table.url, "--enqueue", status=1)["error"]
    stack.wait_until_idle()
    assert stack.log() == []


def test_connect_keeps_the_buckets_other_notifications(stack, server):
    url = server.sqs.create_queue(QueueName=f"{stack.name}-thumbnails")["QueueUrl"]
    arn = server.sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    may_send = {
        "Effect": "Allow",
        "Principal": {"Service": "s3.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Resource": arn,
    }
    server.sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": json.dumps({"Statement": [may_send]})})
    pictures = {"Key": {"FilterRules": [{"Name": "suffix", "Value": ".png"}]}}
    theirs = {"Id": "thumbnails", "QueueArn": arn, "Events": ["s3:ObjectCreated:*"], "Filter": pictures}
    server.s3.put_bucket_notification_configuration(
        Bucket=stack.bucket, NotificationConfiguration={"QueueConfigurations": [theirs]}
    )

    def configuration():
        found = server.s3.get_bucket_notification_configuration(Bucket=stack.bucket)
        return {name: value for name, value in found.items() if name != "ResponseMetadata"}

    before = configuration()
    rehearsal = stack.dredger("connect", stack.bucket, "--dry-run")
    assert (rehearsal["dry_run"], rehearsal["kept_notifications"]) == (True, 1)
    assert configuration() == before

    assert stack.dredger("connect", f"s3://{stack.bucket}/")["changed"] is True
    assert configuration() == {**before, "EventBridgeConfiguration": {}}
    assert stack.dredger("connect", stack.bucket)["changed"] is False

    server.s3.put_object(Bucket=stack.bucket, Key="cat.png", Body=b"")
    wait_until(lambda: any("cat.png" in body for body in stack.take("thumbnails")), "their notification")
