"""`cargo lambda watch` and `invoke`, with the files in events/."""

import json
import os
import signal
import subprocess
from contextlib import suppress

import pytest

from support.cli import environment
from support.net import free_port, wait_until
from support.paths import ROOT
from support.servers import is_listening
from support.stack_table import DAY, Table
from support.stack_template import FUNCTIONS


@pytest.fixture
def queues(server):
    def create(name):
        fifo = name in ("compact", "vacuum")
        attributes = {"FifoQueue": "true"} if fifo else {}
        return server.sqs.create_queue(QueueName=name + ".fifo" * fifo, Attributes=attributes)["QueueUrl"]

    return {name: create(name) for name in FUNCTIONS}


@pytest.fixture
def invoke(cargo_lambda, server, queues, tmp_path):
    """Sends a sample event to the function that it is named after."""
    for bucket in ("my-lake", "state"):
        server.s3.create_bucket(Bucket=bucket)
    variables = {
        **server.variables,
        **{f"DREDGER_{name.upper()}_QUEUE_URL": url for name, url in queues.items()},
        "DREDGER_STACK": "local",
        "DREDGER_MODE": "compact-and-vacuum",
        "DREDGER_BUCKET": "my-lake",
        "DREDGER_PREFIX": "tables/",
        "DREDGER_STATE_BUCKET": "state",
        "DREDGER_MIN_FILES": "5",
        "DREDGER_WRITERS": "conditional",
    }
    port, log = free_port(), tmp_path / "watch.log"
    address = ["--invoke-address", "127.0.0.1", "--invoke-port", str(port)]
    options = {"cwd": ROOT, "env": environment(variables), "stdin": subprocess.DEVNULL}

    def invoke(event):
        command = ["cargo", "lambda", "invoke", event.stem.split("-")[0], "--data-file", event, *address]
        done = subprocess.run(command, capture_output=True, text=True, timeout=540, **options)
        assert done.returncode == 0, f"{event.name}\n{done.stdout}\n{done.stderr}"
        return json.loads(done.stdout)

    with log.open("w") as output:
        command = ["cargo", "lambda", "watch", "--ignore-changes", "--wait", *address]
        watch = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True, **options)
    try:
        wait_until(lambda: watch.poll() is not None or is_listening(port), "cargo lambda watch")
        yield invoke
    finally:
        # Interrupted first, so that it stops the functions, which it starts in process groups of their own.
        watch.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            watch.wait(timeout=10)
        with suppress(ProcessLookupError):
            os.killpg(watch.pid, signal.SIGKILL)
        watch.wait()
        print(log.read_text()[-8000:])


def test_every_sample_event_can_be_invoked(invoke, server, queues):
    table = Table(server, "my-lake", "tables/events").write(commits=5)
    # In the order of the pipeline, so that count and sweep still find work to enqueue.
    events = [
        path for name in ("count", "sweep", "compact", "vacuum") for path in sorted(ROOT.glob(f"events/{name}-*"))
    ]

    replies = {event.stem: invoke(event) for event in events}

    assert {json.dumps(reply) for name, reply in replies.items() if "-sqs-" in name} == {'{"batchItemFailures": []}'}
    assert replies["compact-manual-dry-run"]["files_removed"] == 5
    assert replies["compact-manual"]["outcome"] == "committed"
    assert replies["vacuum-manual"]["outcome"] == "done"
    for task in ("compact", "vacuum"):
        (message,) = server.sqs.receive_message(QueueUrl=queues[task])["Messages"]
        assert json.loads(message["Body"])["table"] == table.url
    assert table.files() == {DAY: 1}
    table.assert_rows_intact()
