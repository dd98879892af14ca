"""Dredger asks no more of S3 than S3 promises, and comes back soon when it is turned away."""

import time

import pytest

from minio.tables import append_empty_commits, create, put_orphans
from support.cli import report
from support.fake_lambda import sqs_batch
from support.memory_s3 import error
from support.tables import partitioned

MOST_READS, MOST_WRITES = 64, 32
DELETES_PER_SECOND = 3_500


def test_reads_in_flight_are_capped_across_tables(s3, lake, function):
    for number in range(8):
        append_empty_commits(create(lake / f"table-{number}"), 64)
    s3.intercept = lambda request: time.sleep(0.3) if request.is_commit else None

    reply = function("sweep").invoke({"task": "compact"})

    assert (reply["tables"], reply["failures"]) == (8, 0)
    assert 1 < s3.most_in_flight["reads"] <= MOST_READS


def test_writes_in_flight_are_capped_across_partitions(s3, lake, s3_env, tmp_path):
    days = {f"day-{number}": 2 for number in range(80)}
    table = (lake / "events").upload(partitioned(tmp_path, days))
    s3.intercept = lambda request: time.sleep(0.5) if request.method == "PUT" and "day=" in request.key else None

    assert report("compact", table, env=s3_env)["files_added"] == len(days)
    assert 1 < s3.most_in_flight["writes"] <= MOST_WRITES


def test_deletes_stay_under_the_rate_that_s3_promises(s3, lake, s3_env):
    table = create(lake / "events")
    orphans = put_orphans(table, 7_000)

    assert report("vacuum", table, env=s3_env)["files_deleted"] == len(orphans)

    deletes = [request for request in s3.requests if request.operation == "DeleteObjects"]
    # Timed from the request before them, so that a slow machine can only lower the rate.
    before = s3.requests[s3.requests.index(deletes[0]) - 1]
    keys = sum(len(request.keys_to_delete) for request in deletes[:-1])
    assert keys / (deletes[-1].received - before.received) <= DELETES_PER_SECOND


def test_keys_that_a_batch_could_not_delete_are_tried_again(s3, lake, s3_env):
    table = create(lake / "events")
    orphans = sorted(put_orphans(table, 10))
    s3.delete_errors[f"events/{orphans[2]}"] = ["SlowDown"] * 3
    s3.delete_errors[f"events/{orphans[7]}"] = ["InternalError"]

    done = report("vacuum", table, env=s3_env)

    assert (done["files_deleted"], done["failures"]) == (10, [])
    assert table.etags().keys().isdisjoint(orphans)


def test_a_key_that_may_not_be_deleted_is_reported_and_not_tried_again(s3, lake, s3_env):
    table = create(lake / "events")
    denied = min(put_orphans(table, 10))
    s3.delete_errors[f"events/{denied}"] = ["AccessDenied"]

    done = report("vacuum", table, status=1, env=s3_env)

    assert done["files_deleted"] == 9
    assert [failure["file"] for failure in done["failures"]] == [f"events/{denied}"]
    assert denied in table.etags()


@pytest.mark.parametrize("name", ["compact", "vacuum"])
@pytest.mark.parametrize(("receive_count", "seconds"), [(1, 60), (3, 180)])
def test_a_failed_job_comes_back_in_a_minute_and_then_more_slowly(s3, lake, function, name, receive_count, seconds):
    table = create(lake / "events")
    # Unlike a 503, this fails the job without a wait.
    s3.intercept = lambda request: error(403, "AccessDenied") if request.bucket == lake.bucket else None
    worker = function(name)

    _, reply = worker.attempt(sqs_batch({"table": str(table)}, receive_count))

    assert reply["batchItemFailures"] == [{"itemIdentifier": "1"}]
    assert [change["VisibilityTimeout"] for change in worker.visibility_changes] == [seconds]
    assert worker.visibility_changes[0]["ReceiptHandle"] == "receipt-1"
    assert worker.visibility_changes[0]["QueueUrl"].endswith(f"/{name}")
