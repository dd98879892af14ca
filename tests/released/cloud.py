"""A stack on loopback: its two buckets, its functions, and the few other AWS calls that `dredger` makes."""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from support.cli import Json
from support.fake_lambda import Function, start_function
from support.fake_s3 import FakeFolder, FakeS3, start_fake_s3
from support.memory_s3 import Reply, Request, xml

FIXTURES = Path(__file__).parent / "fixtures"
# The name that the sample events use.
DATA_BUCKET = "my-lake"
STATE_BUCKET = "my-state"
TABLES = f"s3://{DATA_BUCKET}/tables"
# Far beyond every retention, so that no result depends on the day on which the tests run.
AGE_SECONDS = 5 * 365 * 86_400


def fixture(name: str) -> Any:
    return json.loads((FIXTURES / f"{name}.json").read_text())


class Cloud:
    def __init__(self, s3: FakeS3) -> None:
        self.s3 = s3
        self.data = s3.bucket(DATA_BUCKET)
        self.state = s3.bucket(STATE_BUCKET)
        # What the command line has sent to a queue, and the stacks that it has asked for.
        self.enqueued: list[Json] = []
        self.stack_names: list[str] = []
        s3.intercept = self.answer_other_services

    def table(self, name: str) -> FakeFolder:
        return self.data / "tables" / name

    def ledger(self, table: str) -> Any:
        return json.loads(self.state.get(f"ledgers/tables/{table}/ledger.json"))

    def variables(self) -> dict[str, str]:
        # With conditional writers, nothing waits after a commit.
        return {**self.s3.variables(), "DREDGER_WRITERS": "conditional"}

    def function(self, name: str, **overrides: str) -> AbstractContextManager[Function]:
        stack = {
            "DREDGER_BUCKET": DATA_BUCKET,
            "DREDGER_PREFIX": "tables/",
            "DREDGER_STATE_BUCKET": STATE_BUCKET,
            "DREDGER_MODE": "compact-and-vacuum",
        }
        return start_function(name, {**self.variables(), **stack, **overrides})

    def answer_other_services(self, request: Request) -> Reply | None:
        if request.header("X-Amz-Target") == "AmazonSQS.SendMessage":
            return self._send_message(request)
        if b"Action=DescribeStacks" in request.body:
            return self._describe_stack(request)
        if "notification" in request.query:
            return xml("NotificationConfiguration")
        return None

    def _send_message(self, request: Request) -> Reply:
        body = json.loads(request.body)["MessageBody"]
        self.enqueued.append(json.loads(body))
        digest = hashlib.md5(body.encode()).hexdigest()
        return Reply(body=json.dumps({"MessageId": digest, "MD5OfMessageBody": digest}).encode())

    def _describe_stack(self, request: Request) -> Reply:
        """With only the outputs that a stack deployed by the release has."""
        self.stack_names += parse_qs(request.body.decode())["StackName"]
        outputs = {
            "DataBucket": DATA_BUCKET,
            "DataPrefix": "tables/",
            "StateBucket": STATE_BUCKET,
            "CompactQueueUrl": f"{self.s3.url}/0/compact",
            "VacuumQueueUrl": f"{self.s3.url}/0/vacuum",
        }
        members = "".join(
            f"<member><OutputKey>{name}</OutputKey><OutputValue>{value}</OutputValue></member>"
            for name, value in outputs.items()
        )
        stacks = f"<Stacks><member><Outputs>{members}</Outputs></member></Stacks>"
        return xml("DescribeStacksResponse", f"<DescribeStacksResult>{stacks}</DescribeStacksResult>")


@contextmanager
def empty_cloud() -> Iterator[Cloud]:
    with start_fake_s3() as s3:
        yield Cloud(s3)


@contextmanager
def released_cloud() -> Iterator[Cloud]:
    """With both buckets as the release left them."""
    with empty_cloud() as cloud:
        for bucket in (cloud.data, cloud.state):
            bucket.upload(FIXTURES / "buckets" / bucket.bucket)
            # Git keeps no dates.
            for stored in bucket.objects().values():
                stored.modified = time.time() - AGE_SECONDS
        yield cloud
