"""Ten seconds in which every request fails cost a delay, and nothing else."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from minio.tables import create, ids_of, our_versions, read_copy
from support.cli import NO_RETENTION, report
from support.fake_lambda import start_function
from support.fake_s3 import Reset, start_fake_s3
from support.memory_s3 import error

OUTAGE_SECONDS = 10
# Enough at once to use up the SDK's shared allowance of retries.
FILES = 120


def slow_down():
    return error(503, "SlowDown")


def reset():
    raise Reset


FAULTS = {"503": slow_down, "reset": reset}
BEGINNINGS = {
    "the first request": lambda request: True,
    "a read of data": lambda request: request.is_read and "staged-" in request.key,
    "the upload": lambda request: (
        request.method == "PUT" and "dredger-" in request.key and ".probe." not in request.key
    ),
    "the commit": lambda request: request.method == "PUT" and request.is_commit,
    "the deletes": lambda request: request.operation == "DeleteObjects" and b"staged-" in request.body,
}


class Outage:
    def __init__(self):
        self.began = None

    def is_on(self, may_begin=True):
        if self.began is None and may_begin:
            self.began = time.monotonic()
        return self.began is not None and time.monotonic() < self.began + OUTAGE_SECONDS


def maintain_through(fault, beginning):
    with start_fake_s3() as s3:
        table, outage = create(s3.bucket("lake") / "events", FILES), Outage()
        s3.intercept = lambda request: FAULTS[fault]() if outage.is_on(BEGINNINGS[beginning](request)) else None
        done = report("maintain", table, *NO_RETENTION, "--writers", "conditional", env=s3.variables())
    assert outage.began
    return table, done


def sweep_while_sqs_is_down():
    with start_fake_s3() as s3:
        create(s3.bucket("lake") / "events")
        variables = {**s3.variables(), "DREDGER_BUCKET": "lake", "DREDGER_STATE_BUCKET": "state"}
        with start_function("sweep", variables) as sweep:
            sweep.is_sqs_down = Outage().is_on
            return sweep.invoke({"task": "vacuum"}), sweep.sent["vacuum"]


@pytest.fixture(scope="module")
def runs():
    """All are started together, each with a server of its own, since they do little but wait."""
    cases = [(fault, beginning) for fault in FAULTS for beginning in BEGINNINGS]
    with ThreadPoolExecutor(len(cases) + 1) as pool:
        on_s3 = {case: pool.submit(maintain_through, *case) for case in cases}
        yield {**on_s3, "sqs": pool.submit(sweep_while_sqs_is_down)}


@pytest.mark.parametrize("beginning", BEGINNINGS)
@pytest.mark.parametrize("fault", FAULTS)
def test_an_outage_of_s3_is_ridden_out(runs, fault, beginning):
    table, done = runs[fault, beginning].result()

    assert (done["compact"]["files_after"], done["vacuum"]["files_deleted"]) == (1, FILES)
    assert our_versions(table) == [1]
    assert read_copy(table) == ids_of(range(FILES))


def test_an_outage_of_sqs_is_ridden_out(runs):
    reply, jobs = runs["sqs"].result()

    assert reply["failures"] == 0
    assert [job["table"] for job in jobs] == ["s3://lake/events"]
