"""The messages that the releases left on their queues still do their work."""

import json

import pytest

from released.cloud import ESTATE, LAYOUTS, TABLES, fixture
from released.stored import append_file, as_if_written, every_release, status_of
from support import cli, log, tables
from support.readers import assert_same_rows, delta_rs_rows


@pytest.fixture
def jobs(release):
    return fixture("jobs", release)


@every_release
@pytest.mark.parametrize(("job", "layout"), [("compact", None), ("manual", '1:sort:[["id"]]')])
def test_a_compact_job_runs(cloud, jobs, tmp_path, job, layout):
    table = cloud.table("events")
    before = table.download(tmp_path / "before")
    with cloud.function("compact") as compact:
        compact.deliver(jobs[job])
        assert compact.job_outcomes() == ["committed"]
    after = table.download(tmp_path / "after")
    assert tables.files_per_day(after) == {"2026-01-01": 1, None: 1}
    (written,) = log.our_files(after)
    assert (written.get("tags") or {}).get("dredger.layout") == layout
    assert_same_rows(delta_rs_rows(after), delta_rs_rows(before))


def test_a_job_keeps_the_id_that_was_printed_for_it(cloud, jobs):
    (queued,) = [job for job in fixture("history")["jobs"] if job["outcome"] == "queued"]
    with cloud.function("compact") as compact:
        compact.deliver(jobs["manual"])
    history = cli.report("history", "--since", "2020-01-01", "--job", queued["id"], env=cloud.variables())
    assert [job["outcome"] for job in history["jobs"]] == ["committed"]


@pytest.mark.parametrize(("seconds_left", "commits"), [(300, 1), (-300, 0)])
def test_a_job_commits_only_within_its_gap(cloud, jobs, seconds_left, commits):
    table = cloud.estate / "changing"
    before = len(table.versions())
    with cloud.function("compact", **ESTATE) as compact:
        compact.deliver(as_if_written(jobs["in-a-gap"], jobs["in-a-gap"]["commit_by"], -seconds_left))
    assert len(table.versions()) == before + commits


@every_release
def test_a_vacuum_job_carries_on_after_its_cursor(cloud, jobs):
    table = cloud.table("expired")
    cursor = jobs["vacuum"]["cursor"]
    # The release deleted this file. Only a vacuum that starts again from the beginning would do so twice.
    table.put_all([(cursor, b"expired", 0)])
    removed = {file["path"] for file in log.of_kind(table.commit(2), "remove")}
    still_to_delete = {name for name in removed if name > cursor}
    before = table.etags()
    with cloud.function("vacuum") as vacuum:
        vacuum.deliver(jobs["vacuum"])
        assert vacuum.job_outcomes() == ["done"]
    assert len(still_to_delete) == 2
    assert before.keys() - table.etags().keys() == still_to_delete


@pytest.mark.parametrize("has_handover", [True, False])
def test_a_resumed_vacuum_records_what_its_earlier_runs_covered(cloud, jobs, has_handover):
    folder = cloud.table("expired") / "_delta_log"
    if not has_handover:
        folder.delete(["_dredger_vacuum.json"])
    with cloud.function("vacuum") as vacuum:
        vacuum.deliver(jobs["vacuum"])
    if has_handover:
        assert json.loads(folder.get("_last_vacuum_info")) == {"latestCommitVersionOutsideOfRetentionWindow": 2}
    else:
        assert "_last_vacuum_info" not in folder.etags()


@every_release
def test_a_wake_up_counts_its_table(cloud, jobs, tmp_path):
    table = cloud.table("events")
    version = append_file(table, tmp_path, {"day": "2026-01-01"})
    with cloud.function("count") as count:
        count.deliver(jobs["wake-up"])
    assert status_of(cloud, table)["version"] == version


@every_release
def test_a_sweep_carries_on_after_its_last_table(cloud, jobs):
    with cloud.function("sweep") as sweep:
        sweep.deliver(jobs["sweep"])
        visited = {job["table"] for job in sweep.sent["vacuum"]}
    assert jobs["sweep"]["after"] == "tables/expired/"
    assert visited == {f"{TABLES}/{name}" for name in ["refused", *LAYOUTS]}


def test_a_sweep_searches_the_root_that_it_names(cloud, jobs, tmp_path):
    table = cloud.second / "orders"
    version = append_file(table, tmp_path)
    with cloud.function("sweep", **ESTATE) as sweep:
        assert sweep.invoke(jobs["second-root"])["tables"] == 1
    assert cloud.ledger(table)["commit"] == version
