"""A long log is read once, and not again by every job."""

import time

import pytest
from deltalake import DeltaTable

from minio.tables import (
    append,
    append_empty_commits,
    checkpoints,
    create,
    ids_of,
    our_versions,
    put_commit,
    put_orphans,
    read_copy,
    remove,
)
from support.cli import background
from support.log import DAY
from support.net import wait_until

COMMITS = 2_500


def commit_reads(s3):
    return [request.key for request in s3.requests if request.is_read and request.is_commit]


def nightly_job(table):
    return {"version": 1, "table": str(table), "task": "vacuum", "reason": "schedule"}


def long_table(lake, scratch, has_checkpoint):
    """Its files are old, and every commit but the first is within the retention. One of them removes a file."""
    table = create(lake / "events")
    table.age(30 * DAY)
    append_empty_commits(table, COMMITS // 2)
    append(table, [6])
    table.objects()["staged-6.parquet"].modified -= 30 * DAY
    # Without its date, this tombstone is in no checkpoint: only these two commits show that the file is retained.
    removal = remove("staged-6.parquet")
    del removal["remove"]["deletionTimestamp"]
    put_commit(table, table.versions()[-1] + 1, [removal])
    append_empty_commits(table, COMMITS // 2)
    if has_checkpoint:
        DeltaTable(table.download(scratch)).create_checkpoint()
        for path in (scratch / "_delta_log").glob("*checkpoint*"):
            table.put(f"_delta_log/{path.name}", path.read_bytes())
    return table


@pytest.mark.parametrize(("mode", "has_checkpoint"), [("observe", False), ("compact", True)])
def test_the_nightly_dry_run_does_not_read_the_log_again(s3, lake, function, tmp_path, mode, has_checkpoint):
    table = long_table(lake, tmp_path, has_checkpoint)
    orphans = put_orphans(table, 3)
    function("vacuum", mode=mode).deliver(nightly_job(table))
    append_empty_commits(table, 20)
    before = table.etags()
    s3.requests.clear()

    # A day later, the function is cold.
    reply = function("vacuum", mode=mode).invoke(nightly_job(table))

    assert len(commit_reads(s3)) < COMMITS / 10
    assert (reply["outcome"], reply["files_deleted"]) == ("dry-run", len(orphans))
    assert table.etags() == before


@pytest.mark.parametrize("has_checkpoint", [True, False], ids=["checkpoint", "no checkpoint"])
def test_a_vacuum_finishes_a_log_that_no_invocation_has_time_to_read(s3, lake, function, tmp_path, has_checkpoint):
    table = long_table(lake, tmp_path, has_checkpoint)
    orphans = put_orphans(table, 3)
    # With 64 reads at once, the log takes longer than the timeout on any machine.
    s3.intercept = lambda request: time.sleep(0.15) if request.is_commit else None
    vacuum = function("vacuum", mode="compact-and-vacuum")
    vacuum.timeout_seconds = 5

    vacuum.deliver(nightly_job(table))
    while vacuum.sent["vacuum"]:
        assert len(vacuum.job_outcomes()) < 20, "the invocations make no headway"
        vacuum.deliver(vacuum.sent["vacuum"].pop())

    assert vacuum.job_outcomes()[-1] == "done"
    assert len(vacuum.job_outcomes()) > 1
    assert vacuum.metric("Failures") == 0
    assert table.etags().keys().isdisjoint(orphans)
    assert "staged-6.parquet" in table.etags()


def test_what_was_remembered_of_a_replaced_table_is_not_believed(lake, function):
    table = create(lake / "events")
    append_empty_commits(table, COMMITS)
    function("vacuum", mode="observe").deliver(nightly_job(table))
    table.delete(table.etags())
    # The same versions again, but now the first of them add files.
    create(table)
    append(table, [6, 7])
    append_empty_commits(table, COMMITS)
    for name, stored in table.objects().items():
        if name.endswith(".parquet"):
            stored.modified -= 30 * DAY

    reply = function("vacuum", mode="compact-and-vacuum").invoke(nightly_job(table))

    assert (reply["outcome"], reply["files_deleted"]) == ("done", 0)
    assert read_copy(table) == ids_of(range(8))


@pytest.mark.parametrize(
    ("settings", "commits", "is_written"),
    [
        pytest.param({}, 100, True, id="100 commits"),
        pytest.param({}, 90, False, id="fewer"),
        pytest.param({"log_upkeep": "off"}, 100, False, id="no log upkeep"),
        pytest.param({"mode": "observe"}, 100, False, id="observe"),
        pytest.param({"writers": "any"}, 100, True, id="any writers"),
    ],
)
def test_the_compact_function_checkpoints_for_a_writer_that_does_not(lake, function, settings, commits, is_written):
    table = create(lake / "events")
    append_empty_commits(table, commits)

    function("compact", **settings).invoke({"table": str(table)})

    assert bool(checkpoints(table)) == is_written
    assert ("_delta_log/_last_checkpoint" in table.etags()) == is_written
    if settings.get("writers") == "any":
        assert set(checkpoints(table)).isdisjoint(our_versions(table))
    assert read_copy(table) == ids_of(range(6))


def test_watch_does_not_read_the_whole_log_for_every_job(s3, lake, s3_env, tmp_path):
    # More tables than a process keeps snapshots of.
    tables, commits = [create(lake / f"table-{number}") for number in range(4)], 300
    for table in tables:
        append_empty_commits(table, commits)
    settings = ["--interval", "200ms", "--cooldown", "1s", "--min-files", 4, "--state", tmp_path]

    with background("watch", lake, *settings, env=s3_env) as watch:

        def jobs():
            return sum(line.get("outcome") == "committed" for line in watch.log())

        wait_until(lambda: jobs() == len(tables), "a job on each table")
        s3.requests.clear()
        for table in tables:
            append(table, range(6, 12))
        wait_until(lambda: jobs() == 2 * len(tables), "a second job on each table")

    assert len(commit_reads(s3)) < commits / 2
    assert read_copy(tables[0]) == ids_of(range(12))


def test_watch_vacuums_though_there_is_always_more_to_compact(s3, lake, s3_env, tmp_path):
    table = create(lake / "events")
    orphans = put_orphans(table, 3)

    def keep_it_busy(request):
        # Every job outlasts the interval and the cooldown, and more files arrive meanwhile.
        if request.method == "PUT" and "dredger-" in request.key and ".probe." not in request.key:
            first = 6 * len(table.versions())
            append(table, range(first, first + 6))
            time.sleep(1.5)

    s3.intercept = keep_it_busy
    settings = ["--interval", "500ms", "--cooldown", "1s", "--min-files", 4, "--state", tmp_path]

    with background("watch", lake, "--mode", "compact-and-vacuum", *settings, env=s3_env) as watch:

        def jobs(task):
            return sum(line.get("message") == "job" and line["task"] == task for line in watch.log())

        wait_until(lambda: jobs("vacuum") or jobs("compact") >= 6, "a vacuum, or many compactions")

    assert table.etags().keys().isdisjoint(orphans)
