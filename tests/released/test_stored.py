"""What the release stored still works."""

import pytest

from released import interface
from released.cloud import FIXTURES, STATE_BUCKET, TABLES, fixture
from released.history import LAYOUTS
from support import cli, log, tables
from support.fake_lambda import commit_event
from support.readers import assert_same_rows, delta_rs_rows

JOBS = fixture("jobs")
RULES = FIXTURES / "buckets" / STATE_BUCKET / "rules.toml"


def append_file(table, scratch, partition=None):
    """Returns the new version."""
    local = table.download(scratch)
    tables.append(local, tables.events(1, first_id=9_000), partition)
    stored = table.etags()
    for name in log.contents(local).keys() - stored.keys():
        table.put(name, (local / name).read_bytes())
    return log.latest_version(local)


def status_of(cloud, table):
    report = cli.report("status", env=cloud.variables())
    (status,) = [status for status in report["tables"] if status["table"] == f"{TABLES}/{table}"]
    return status


def assert_holds(current, released):
    """Every released field has its value. There may be more fields."""
    if isinstance(released, dict):
        for name, value in released.items():
            assert_holds(current[name], value)
    else:
        assert current == released


@pytest.mark.parametrize(("name", "partition"), [("events", {"day": "2026-01-01"}), ("sorted", None)])
def test_a_ledger_is_counted_on_from(cloud, tmp_path, name, partition):
    table = cloud.table(name)
    released = cloud.ledger(name)
    small_files = status_of(cloud, name)["small_files"]
    version = append_file(table, tmp_path, partition)
    with cloud.function("count") as count:
        count.deliver(commit_event(table, version))
        assert count.errors() == []
    assert cloud.ledger(name)["rebuilt"] == released["rebuilt"]
    # A rebuild would read the log from its start.
    commits_read = {request.key for request in cloud.s3.requests if request.is_commit}
    assert commits_read == {f"{table.prefix}_delta_log/{version:020}.json"}
    status = status_of(cloud, name)
    assert status["version"] == version
    assert status["small_files"] == small_files + 1


@pytest.mark.parametrize(("job", "layout"), [("compact", None), ("manual", '1:sort:[["id"]]')])
def test_a_compact_job_runs(cloud, tmp_path, job, layout):
    table = cloud.table("events")
    before = table.download(tmp_path / "before")
    with cloud.function("compact") as compact:
        compact.deliver(JOBS[job])
        assert compact.job_outcomes() == ["committed"]
    after = table.download(tmp_path / "after")
    assert tables.files_per_day(after) == {"2026-01-01": 1, None: 1}
    (written,) = log.our_files(after)
    assert (written.get("tags") or {}).get("dredger.layout") == layout
    assert_same_rows(delta_rs_rows(after), delta_rs_rows(before))


def test_a_vacuum_job_carries_on_after_its_cursor(cloud):
    table = cloud.table("expired")
    cursor = JOBS["vacuum"]["cursor"]
    # The release deleted this file. Only a vacuum that starts again from the beginning would do so twice.
    table.put_all([(cursor, b"expired", 0)])
    removed = {file["path"] for file in log.of_kind(table.commit(2), "remove")}
    still_to_delete = {name for name in removed if name > cursor}
    before = table.etags()
    with cloud.function("vacuum") as vacuum:
        vacuum.deliver(JOBS["vacuum"])
        assert vacuum.job_outcomes() == ["done"]
    assert len(still_to_delete) == 2
    assert before.keys() - table.etags().keys() == still_to_delete


def test_a_wake_up_counts_its_table(cloud, tmp_path):
    version = append_file(cloud.table("events"), tmp_path, {"day": "2026-01-01"})
    with cloud.function("count") as count:
        count.deliver(JOBS["wake-up"])
    assert status_of(cloud, "events")["version"] == version


def test_a_sweep_carries_on_after_its_last_table(cloud):
    with cloud.function("sweep") as sweep:
        sweep.deliver(JOBS["sweep"])
        visited = {job["table"] for job in sweep.sent["vacuum"]}
    assert JOBS["sweep"]["after"] == "tables/expired/"
    assert visited == {f"{TABLES}/{name}" for name in ["refused", *LAYOUTS]}


def test_status_shows_the_ledgers_and_records(cloud):
    released = fixture("status")["tables"]
    current = cli.report("status", env=cloud.variables())["tables"]
    assert any(table["last_success"] for table in released)
    assert any(table["last_refusal"] for table in released)
    for current_table, released_table in zip(current, released, strict=True):
        assert_holds(current_table, released_table)


def test_the_rules_file_sets_what_it_set(cloud):
    settings = interface.settings_in_force(cloud, "events", "--rules", RULES)
    from_rules = {name: setting["value"] for name, setting in settings.items() if setting["source"] == "rule"}
    assert from_rules == {"target-size": "128MiB", "min-files": "10", "cooldown": "5m"}


def test_the_rules_file_excludes_what_it_excluded(cloud, tmp_path):
    local = tables.small_files(tmp_path / "table")
    cloud.table("scratch/private").upload(local)
    cloud.table("scratch/shared").upload(local)
    with cloud.function("sweep") as sweep:
        sweep.invoke({"task": "vacuum"})
        visited = [job["table"] for job in sweep.sent["vacuum"]]
    assert f"{TABLES}/scratch/shared" in visited
    assert f"{TABLES}/scratch/private" not in visited


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_tagged_file_is_not_rewritten(cloud, tmp_path, name):
    table = cloud.table(name).download(tmp_path)
    (tagged,) = log.live_files(table)
    assert "dredger.layout" in tagged["tags"]
    assert cli.report("compact", table)["outcome"] == "nothing-to-do"
    # Another order does take it, so it was the tag that kept it.
    other_order = cli.report("compact", table, "--dry-run", "--sort", tables.EVENTS.names[1])
    assert other_order["files_removed"] == 1
