"""Requests that are never answered: Dredger gets past them, or says that it did not."""

import pytest

from minio.tables import create, ids_of, our_versions, read_copy
from support.cli import report, run
from support.fake_lambda import sqs_batch

SHORT_TIMEOUT_SECONDS = 1


def stall_once(s3, is_stalled, takes_effect=False):
    """Returns a list that gets the request once it has come."""
    stalled = []

    def intercept(request):
        if is_stalled(request) and not stalled:
            stalled.append(request)
            if takes_effect:
                s3.serve(request)
            s3.stall()

    s3.intercept = intercept
    return stalled


def stall_bucket(s3, folder):
    s3.intercept = lambda request: s3.stall() if request.bucket == folder.bucket else None


def test_one_stalled_read_is_sent_again(s3, lake, s3_env):
    table = create(lake / "events", files=40)
    stalled = stall_once(s3, lambda request: request.key.endswith("staged-9.parquet"))

    done = report("compact", table, "--time-limit", "30s", env=s3_env)

    assert stalled
    assert (done["outcome"], done["files_removed"]) == ("committed", 40)
    assert read_copy(table) == ids_of(range(40))


@pytest.mark.parametrize("time_limit", ["30s", "5s"], ids=["with time to send it again", "with no time"])
def test_a_commit_whose_reply_stalls_is_found_and_reported(s3, lake, s3_env, time_limit):
    table = create(lake / "events")
    stall_once(s3, lambda request: request.method == "PUT" and request.is_commit, takes_effect=True)

    done = report("compact", table, "--time-limit", time_limit, env=s3_env)

    assert our_versions(table) == [1]
    assert (done["commits"], done["version"], done["files_removed"]) == (1, 1, 6)
    assert read_copy(table) == ids_of(range(6))


def test_a_commit_that_is_never_confirmed_is_not_denied(s3, lake, s3_env):
    table = create(lake / "events")

    def go_silent_after_the_commit(request):
        if request.method == "PUT" and request.is_commit:
            stall_bucket(s3, lake)
            s3.serve(request)
            s3.stall()

    s3.intercept = go_silent_after_the_commit

    printed = run("compact", table, "--time-limit", "5s", env=s3_env).stdout

    s3.intercept = lambda request: None
    assert our_versions(table) == [1]
    assert printed.startswith("Ran out of time") and "may have landed" in printed


def stall_commits(s3):
    """The store answers, but the log is never read."""
    s3.intercept = lambda request: s3.stall() if request.is_commit else None


@pytest.mark.parametrize("command", ["compact", "vacuum"])
def test_a_store_that_never_answers_is_an_error(s3, lake, s3_env, command):
    table = create(lake / "events")
    stall_bucket(s3, lake)

    assert "did not answer" in report(command, table, "--time-limit", "1s", status=1, env=s3_env)["error"]


@pytest.mark.parametrize("command", ["compact", "vacuum"])
def test_a_command_that_did_nothing_in_its_time_warns(s3, lake, s3_env, command):
    table = create(lake / "events")
    stall_commits(s3)

    done = report(command, table, "--time-limit", "2s", env=s3_env)

    assert done["outcome"] == "out-of-time"
    assert any("time" in warning for warning in done["warnings"])


def test_the_tables_under_a_prefix_share_one_time_limit(s3, lake, s3_env):
    # A stalled table gives up with a quarter of its time left, so it takes several to use all of it.
    for number in range(8):
        create(lake / f"a{number}")
    healthy = create(lake / "b")
    s3.intercept = lambda request: s3.stall() if request.key.startswith("a") and "_delta_log/0" in request.key else None

    done = report("compact", "s3://lake", "--recursive", "--time-limit", "2s", env=s3_env)

    assert [entry["outcome"] for entry in done["tables"]] == ["out-of-time"] * 9
    assert "before its turn" in done["tables"][-1]["reason"]
    assert our_versions(healthy) == []


JOB = {"table": "s3://lake/events"}


@pytest.mark.parametrize(
    ("name", "event"),
    [
        pytest.param("compact", JOB, id="compact by hand"),
        pytest.param("compact", sqs_batch(JOB), id="compact from its queue"),
        pytest.param("vacuum", JOB, id="vacuum by hand"),
        pytest.param("vacuum", sqs_batch({**JOB, "reason": "schedule"}), id="vacuum from its queue"),
        pytest.param("sweep", {"task": "compact"}, id="hourly sweep"),
        pytest.param("sweep", {"task": "vacuum"}, id="nightly sweep"),
    ],
)
def test_a_function_that_did_nothing_in_its_time_ends_in_a_counted_failure(s3, lake, function, name, event):
    create(lake / "events")
    stall_bucket(s3, lake)
    worker = function(name, mode="compact-and-vacuum")
    worker.timeout_seconds = SHORT_TIMEOUT_SECONDS

    worker.attempt(event)
    # It may give itself a few more tries first.
    for _ in range(5):
        if worker.sent[name]:
            worker.attempt(sqs_batch(worker.sent[name].pop()))

    assert worker.sent[name] == []
    assert worker.metric("Failures") == 1
    assert "time" in worker.errors()[0].replace("timestamp", "")


@pytest.mark.parametrize("command", ["compact", "vacuum"])
def test_a_run_that_never_read_the_table_reports_nothing_that_it_does_not_know(s3, lake, s3_env, command):
    table = create(lake / "events")
    stall_commits(s3)

    said = run(command, table, "--time-limit", "2s", status=None, env=s3_env).stdout

    assert "run it again" in said
    assert not any(words in said for words in ("0 files were not reached", "keeping 0s", "--resume-from"))
