"""An operator's four questions, answered from the commands' output alone."""

import json
import time

import pyarrow as pa
from deltalake import DeltaTable

from support import tables
from support.stack_table import DAY


def merge_into(table):
    source = pa.table({"id": [0], "note": ["row 0"], "day": [DAY]})
    target = DeltaTable(table.url, storage_options=table.options)
    target.merge(source, "s.id = t.id", source_alias="s", target_alias="t").when_matched_update_all().execute()


def cluster(table):
    domain = {"domain": "delta.clustering", "configuration": '{"clusteringColumns": [["id"]]}', "removed": False}
    actions = [tables.protocol_with(["clustering", "domainMetadata"]), {"domainMetadata": domain}]
    key = f"{table.key}/_delta_log/{DeltaTable(table.url, storage_options=table.options).version() + 1:020}.json"
    table.server.s3.put_object(Bucket=table.bucket, Key=key, Body="\n".join(map(json.dumps, actions)))


def fleet(stack, tmp_path):
    properties = {"refused": {"dredger.targetSize": "huge"}}
    names = ("streaming", "merged", "clustered", "excluded", "refused")
    found = {name: stack.table(f"tables/{name}", properties.get(name)).write(commits=5) for name in names}
    merge_into(found["merged"])
    cluster(found["clustered"])
    (tmp_path / "rules.toml").write_text('# Not ours.\n[[rule]]\npath = "tables/excluded"\nexclude = true\n')
    (rule,) = stack.dredger("rules", "put", tmp_path / "rules.toml")["rules"]
    assert rule["tables"] == [found["excluded"].url]
    return found


def test_why_not_compacted_what_was_done_and_did_my_job_finish(deploy, tmp_path):
    stack = deploy(DefaultCooldown="")
    found = fleet(stack, tmp_path)
    stack.sweep()

    expected = {
        "streaming": ("healthy", "nothing to compact"),
        "merged": ("waiting", "MERGE"),
        "clustered": ("disabled", "needs dredger.enabled=true"),
        "excluded": ("excluded", "tables/excluded"),
        "refused": ("refused", "dredger.targetSize"),
    }
    for name, (state, words) in expected.items():
        entry = stack.status(found[name])
        assert entry["state"] == state and words in entry["reason"], entry

    history = stack.dredger("history", "--since", "7d")
    assert [(job["table"], job["outcome"]) for job in history["jobs"]] == [(found["streaming"].url, "committed")]
    assert (history["totals"]["files_removed"], history["totals"]["files_added"]) == (5, 1)
    assert history["totals"]["usd"] > 0

    done = stack.dredger("maintain", found["excluded"].url, "--enqueue", "--wait=90s")
    assert [job["outcome"] for job in done["jobs"]] == ["committed", "done"]
    assert found["excluded"].files() == {DAY: 1}
    assert stack.dredger("history", "--job", done["id"])["jobs"] == done["jobs"][:1]
    assert stack.dredger("compact", found["refused"].url, "--enqueue", "--wait=90s", status=1)["outcome"] == "refused"
    assert "no table" in stack.dredger("compact", found["streaming"].url + "s", "--enqueue", status=1)["error"]


def test_is_it_safe_to_leave_observe_mode(deploy, tmp_path):
    stack = deploy(Mode="observe")
    found = fleet(stack, tmp_path)
    stack.sweep()
    found["streaming"].write(commits=2)
    # A job that commits nothing doubles the cooldown of 1 s.
    time.sleep(2.1)
    stack.sweep()

    history = stack.dredger("history")
    assert history["totals"]["files_removed"] == 0
    assert history["would_have"]["files_removed"] == 7 + 5
    assert history["would_have"]["monthly_usd"] > 0
    assert stack.status(found["streaming"])["state"] == "due"
    (job,) = stack.dredger("compact", found["streaming"].url, "--enqueue", "--wait=90s")["jobs"]
    assert (job["outcome"], job["held_by_mode"]) == ("dry-run", True)

    checkup = stack.dredger("doctor", f"s3://{stack.bucket}/tables", "--stack", stack.name)
    touched = {entry["table"] for entry in checkup["tables"] if entry["automatic"]["compacts"]}
    assert touched == {found["streaming"].url, found["merged"].url}


def test_pause_and_resume_reach_the_stack(stack):
    stack.put_rules(b"# Ours.\n")
    table = stack.table().write(commits=5)

    stack.dredger("pause")
    stack.sweep()
    assert (table.files(), stack.status(table)["state"]) == ({DAY: 5}, "paused")

    stack.dredger("resume")
    stack.sweep()
    assert table.files() == {DAY: 1}
    assert "# Ours." in stack.dredger("rules", "show")["text"]


def test_the_dashboard_can_be_left_out_and_the_window_set(deploy, server):
    stack = deploy(DashboardEnabled="false", CountBatchSeconds=120)

    created = server.cloudformation.describe_stack_resources(StackName=stack.name)["StackResources"]
    (source,) = server.functions.list_event_source_mappings(FunctionName=f"{stack.name}-count")["EventSourceMappings"]
    assert "AWS::CloudWatch::Dashboard" not in {resource["ResourceType"] for resource in created}
    assert int(source["MaximumBatchingWindowInSeconds"]) == 120
