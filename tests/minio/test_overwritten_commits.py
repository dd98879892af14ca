"""Writers that take their next version from elsewhere than the log, and so overwrite a commit of ours at any time."""

import subprocess
from pathlib import Path

import pytest

from minio.tables import (
    append,
    append_empty_commits,
    checkpoints,
    create,
    ids_of,
    our_versions,
    put_commit,
    read_copy,
    read_ids,
    stage,
)
from support.cli import background, environment, report
from support.fake_lambda import commit_event, sqs_batch
from support.log import DAY, HOUR
from support.ministack import start_ministack
from support.net import wait_until
from support.tools import tool_venv

# Longer than any commit takes to settle.
A_WHILE = 60
RECORD = "status/events/overwrites.json"


@pytest.fixture
def append_under_lock(server, tmp_path):
    """Appends rows with delta-rs 1.5.0 and its DynamoDB lock."""
    python = tool_venv("delta-rs-dynamodb") / "python"
    with start_ministack(tmp_path) as ministack:
        ministack.create_lock_table()
        dynamodb = {
            "AWS_ENDPOINT_URL_DYNAMODB": ministack.url,
            "AWS_REGION_DYNAMODB": ministack.variables["AWS_REGION"],
            "AWS_ACCESS_KEY_ID_DYNAMODB": ministack.variables["AWS_ACCESS_KEY_ID"],
            "AWS_SECRET_ACCESS_KEY_DYNAMODB": ministack.variables["AWS_SECRET_ACCESS_KEY"],
        }

        def append_rows(table, ids):
            command = [python, "-P", Path(__file__).with_name("dynamodb_writer.py"), str(table), *map(str, ids)]
            subprocess.run(command, env=environment({**server.variables(), **dynamodb}), check=True)

        yield append_rows


def test_no_row_is_lost_beside_delta_rs_with_its_dynamodb_lock(bucket, defaults, append_under_lock):
    table = bucket / "events"
    append_under_lock(table, range(10))
    report("maintain", table, "--writers", "any", env=defaults)
    assert our_versions(table) == [10]

    append_under_lock(table, [10])

    assert our_versions(table) == [], "this writer was expected to overwrite our commit"
    assert read_ids(table) == list(range(11))


@pytest.mark.parametrize(
    ("writers", "age", "is_written"),
    [
        pytest.param("any", 47 * HOUR, False, id="under two days"),
        pytest.param("any", 2 * DAY + HOUR, True, id="over two days"),
        pytest.param("conditional", A_WHILE, True, id="conditional writers"),
    ],
)
def test_a_version_of_ours_gets_a_checkpoint_only_once_it_is_safe(s3, lake, writers, age, is_written):
    table = create(lake / "events")
    append_empty_commits(table, 9)
    ours = report("compact", table, env=s3.variables())["version"]
    table.age(age)

    report("maintain", table, "--writers", writers, env=s3.variables())

    assert (ours in checkpoints(table)) == is_written
    assert read_copy(table) == ids_of(range(6))


def test_another_writers_version_gets_a_checkpoint_at_once(s3, lake):
    table = create(lake / "events")
    report("compact", table, env=s3.variables())
    table.age(A_WHILE)
    append_empty_commits(table, 10)

    report("maintain", table, env=s3.variables())

    assert checkpoints(table) == [11]


class Pipeline:
    """The count and compact functions on one table, with every commit announced."""

    def __init__(self, function, table):
        self.table = table
        self.count = function("count", writers="any")
        self.compact = function("compact", writers="any")

    def announce(self):
        self.count.attempt(commit_event(self.table, self.table.versions()[-1]))

    def run_job(self):
        """Returns whether it committed."""
        before = our_versions(self.table)
        self.compact.attempt(sqs_batch({"table": str(self.table)}))
        return our_versions(self.table) != before

    def lose_a_commit(self, batch_number, after=A_WHILE):
        self.announce()
        assert self.run_job()
        self.table.age(after)
        self.announce()
        put_commit(self.table, self.table.versions()[-1], [stage(self.table, batch_number)])
        self.table.age(A_WHILE)
        self.announce()

    def reports(self):
        return [line for line in self.count.errors() + self.compact.errors() if "overwritten" in line]


@pytest.mark.parametrize("after", [0, A_WHILE], ids=["while it settles", "later"])
def test_an_overwritten_commit_is_reported_once_and_work_goes_on(lake, state, function, after):
    pipeline = Pipeline(function, create(lake / "events"))

    pipeline.lose_a_commit(6, after)
    pipeline.announce()

    assert len(pipeline.reports()) == 1
    assert pipeline.count.metric("Failures") == 1
    assert RECORD in state.etags()
    assert pipeline.run_job()
    assert read_copy(pipeline.table) == ids_of(range(7))


def test_a_second_overwritten_commit_stops_the_table_until_its_record_is_deleted(lake, state, function):
    pipeline = Pipeline(function, create(lake / "events"))
    pipeline.lose_a_commit(6)
    pipeline.lose_a_commit(7)
    before = pipeline.table.etags()

    assert not pipeline.run_job()
    vacuum = function("vacuum", mode="compact-and-vacuum", writers="any")
    vacuum.attempt(sqs_batch({"table": str(pipeline.table)}))

    assert vacuum.job_outcomes() == ["refused"]
    assert "overwrites.json" in pipeline.compact.errors()[-1]
    assert pipeline.table.etags() == before
    assert Pipeline(function, create(lake / "neighbour")).run_job()

    state.delete([RECORD])
    assert pipeline.run_job()
    assert read_copy(pipeline.table) == ids_of(range(8))


def test_commits_that_follow_ours_are_no_overwrite(lake, state, function):
    pipeline = Pipeline(function, create(lake / "events"))
    for number in (6, 7):
        pipeline.announce()
        assert pipeline.run_job()
        pipeline.table.age(A_WHILE)
        append(pipeline.table, [number])
    pipeline.announce()

    assert pipeline.reports() == []
    assert RECORD not in state.etags()


def test_watch_reports_an_overwritten_commit(s3, lake, tmp_path):
    table = create(lake / "events")
    settings = ["--interval", "200ms", "--min-files", 4, "--state", tmp_path]

    with background("watch", lake, *settings, env=s3.variables()) as watch:
        wait_until(lambda: our_versions(table), "our commit")
        table.age(A_WHILE)
        s3.requests.clear()
        # Each look at the table lists its log twice at most, so one whole look lies between these.
        wait_until(lambda: sum("_delta_log" in r.query.get("prefix", "") for r in s3.requests) > 6, "a look at it")
        put_commit(table, 1, [stage(table, 6)])

        def errors():
            return [str(line) for line in watch.log() if line["level"] == "ERROR"]

        assert "overwritten" in wait_until(errors, "an error", timeout=20)[0]
