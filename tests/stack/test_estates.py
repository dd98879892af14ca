"""Several buckets in one stack, an upgrade from the first release, and the grants for locks and manifests."""

import json
import shutil

import pytest

from stack.grants import ACCOUNT, allowed, who_may
from support.net import wait_until
from support.paths import ROOT
from support.stack import InvocationError, Stack
from support.stack_table import DAY, NO_RETENTION, SPARK, Table
from support.stack_template import FUNCTIONS, template_with_binaries


def test_two_buckets_that_hold_the_same_key_are_both_maintained(deploy, server):
    server.s3.create_bucket(Bucket="second-lake")
    stack = deploy(DataBucket3="second-lake", DataPrefix3="tables", CountBatchSeconds=1)
    first = stack.table(properties=NO_RETENTION)
    second = Table(server, "second-lake", first.key, NO_RETENTION)
    held = Table(server, "second-lake", "tables/held").write(commits=5)
    namesake = stack.table("tables/held").write(commits=5)
    stack.put_rules(b'[[rule]]\npath = "s3://second-lake/tables/held"\nexclude = true\n')
    for bucket in (first.bucket, second.bucket):
        stack.dredger("connect", bucket)

    for table in (first.write(commits=5), second.write(commits=5)):
        wait_until(table.our_commits, "the events to set off a compaction", interval=0.5)
    stack.sweep()
    stack.sweep("vacuum")

    for table in (first, second):
        assert (table.files(), table.data_keys()) == ({DAY: 1}, table.live_keys())
        assert {job["table"] for job in stack.dredger("history", table.url)["jobs"]} == {table.url}
        table.assert_rows_intact()
    assert (held.our_commits(), namesake.our_commits()) == (0, 1)
    states = {entry["table"]: entry["state"] for entry in stack.dredger("status")["tables"]}
    assert states == {first.url: "healthy", second.url: "healthy", namesake.url: "healthy", held.url: "excluded"}
    assert stack.dredger("rules", "check")["rules"][0]["tables"] == [held.url]
    assert sum(stack.metric("Failures")) == 0


def test_each_bucket_is_granted_only_under_its_own_prefix(deploy):
    stack = deploy(DataBucket2="other-lake", DataPrefix2="gold/")

    assert who_may(stack, "s3:GetObject", "gold/t/part-0.parquet", "other-lake") == set(FUNCTIONS)
    assert who_may(stack, "s3:DeleteObject", "gold/t/part-0.parquet", "other-lake") == {"vacuum"}
    assert who_may(stack, "s3:GetObject", "tables/t/part-0.parquet", "other-lake") == set()
    assert who_may(stack, "s3:GetObject", "gold/t/part-0.parquet") == set()
    with pytest.raises(InvocationError, match="outside"):
        stack.invoke("compact", {"table": "s3://other-lake/tables/t"})


def test_prefixes_that_overlap_do_no_harm(deploy):
    stack = deploy(DataBucket="twice-lake", DataBucket2="twice-lake")
    table = stack.table().write(commits=5)

    stack.sweep()

    assert table.our_commits() == 1
    assert [entry["table"] for entry in stack.dredger("status")["tables"]] == [table.url]


def test_a_table_that_needs_the_lock_fails_before_any_work_without_the_grant(deploy, server):
    server.create_lock_table("ungranted")
    stack = deploy(DefaultLockTable="ungranted", DefaultWriters="any")
    table = stack.table(properties={"dredger.writers": "dynamodb"}).write(commits=3)
    before = table.objects()

    with pytest.raises(InvocationError, match="LockEnabled"):
        stack.invoke("compact", {"table": table.url})

    assert table.objects() == before


def sweep_as_the_release_did(stack):
    """Today's binaries stand in for the release's, which wrote neither of these records and had no grant to."""
    server, records = stack.server, ("estate.json", "rules-seen.json")
    arns = [f"arn:aws:s3:::{stack.state_bucket}/{key}" for key in records]
    with stack.extra_policy("sweep", {"Effect": "Allow", "Action": "s3:PutObject", "Resource": arns}):
        stack.sweep()
    for key in records:
        server.s3.delete_object(Bucket=stack.state_bucket, Key=key)


def test_a_stack_of_the_first_release_is_upgraded_in_place(server, built_template, tmp_path):
    for path in [ROOT / "samconfig.toml", *built_template.parent.glob("*.zip")]:
        shutil.copy(path, tmp_path)
    for bucket in ("old-lake", "new-lake"):
        server.s3.create_bucket(Bucket=bucket)

    def deploy(*parameters):
        overrides = ["--parameter-overrides", *parameters] if parameters else []
        server.sam("deploy", "--stack-name", "upgraded", *overrides, cwd=tmp_path)
        return Stack(server, "upgraded")

    template_with_binaries(tmp_path, ROOT / "tests" / "released" / "fixtures" / "ac0bf92" / "template.yaml")
    old = deploy("DataBucket=old-lake", "DataPrefix=tables", "Mode=compact", "DefaultMinFiles=5")
    table = old.table().write(commits=3)
    old.put_rules(b'[[rule]]\npath = "tables/held"\nexclude = true\n')
    sweep_as_the_release_did(old)
    state = server.keys(old.state_bucket)
    assert "ledgers/tables/events/ledger.json" in state

    template_with_binaries(tmp_path)
    stack = deploy("DataBucket2=new-lake")

    assert (stack.id, stack.state_bucket, server.keys(stack.state_bucket)) == (old.id, old.state_bucket, state)
    added = Table(server, "new-lake", table.key).write(commits=5)
    held = stack.table("tables/held").write(commits=5)
    spark = stack.table("tables/spark").write(commits=5).as_written_by(SPARK)
    table.write(commits=2)
    stack.sweep()
    assert [each.our_commits() for each in (table, added, held, spark)] == [1, 0, 0, 0]
    assert stack.status(spark)["state"] == "held"

    stack.dredger("confirm")
    assert stack.invoke("compact", {"table": added.url})["outcome"] == "committed"
    table.assert_rows_intact()
    stack.delete()


def test_the_roles_suffice_for_a_lock_and_for_manifests(deploy, server):
    server.create_lock_table("our-locks")
    stack = deploy(LockEnabled="true", DefaultLockTable="our-locks", DefaultWriters="any")
    properties = {"dredger.writers": "dynamodb", "delta.compatibility.symlinkFormatManifest.enabled": "true"}
    table = stack.table(properties=properties).write(commits=3)

    assert stack.invoke("compact", {"table": table.url})["outcome"] == "committed"

    (item,) = server.dynamodb.scan(TableName="our-locks")["Items"]
    assert (item["tablePath"]["S"], item["complete"]["S"]) == (table.url, "true")
    assert not [key for key in table.objects() if "/.tmp/" in key]
    manifest = server.read(table.bucket, f"{table.key}/_symlink_format_manifest/day={DAY}/manifest")
    assert manifest.decode().split() == [f"s3://{table.bucket}/{key}" for key in table.live_keys()]
    assert stack.invoke("vacuum", {"table": table.url})["outcome"] == "done"
    assert "AccessDenied" not in json.dumps(stack.log())


@pytest.mark.parametrize(
    ("parameters", "writers"),
    [
        ({}, []),
        ({"DefaultWriters": "dynamodb"}, ["compact", "vacuum"]),
        ({"LockEnabled": "true", "Mode": "compact"}, ["compact"]),
        ({"LockEnabled": "true", "Mode": "observe"}, []),
    ],
)
def test_the_lock_may_be_written_only_where_it_was_asked_for(deploy, parameters, writers):
    stack = deploy(**parameters)

    def who(action, table="delta_log"):
        arn = f"arn:aws:dynamodb:us-east-1:{ACCOUNT}:table/{table}"
        return [name for name in FUNCTIONS if allowed(stack, name, f"dynamodb:{action}", arn)]

    assert (who("Query"), who("PutItem")) == (["compact", "vacuum"], writers)
    assert who("DeleteItem") == who("Query", "orders") == []
