"""The real build and deployment, as docs/guide-aws.md gives them. It compiles every dependency again, optimised."""

import subprocess

import pytest

from support.cli import environment
from support.net import wait_until
from support.paths import ROOT, TARGET
from support.stack import Stack
from support.stack_table import DAY
from support.stack_template import FUNCTIONS

pytestmark = [pytest.mark.extended, pytest.mark.timeout(7200), pytest.mark.usefixtures("cargo_lambda")]


def test_cargo_lambda_builds_every_function():
    binaries = [flag for name in FUNCTIONS for flag in ("--bin", name)]
    subprocess.run(["cargo", "lambda", "build", "--release", *binaries], cwd=ROOT, env=environment(), check=True)

    for name in FUNCTIONS:
        assert (TARGET / "lambda" / name / "bootstrap").read_bytes()[:4] == b"\x7fELF"


def test_what_sam_builds_and_deploys_compacts_a_table(server):
    server.s3.create_bucket(Bucket="my-lake")
    server.sam("build")
    server.sam("deploy", "--parameter-overrides", "DataBucket=my-lake", "DataPrefix=tables/", "Mode=compact")
    stack = Stack(server, "dredger")
    stack.dredger("connect", "my-lake")

    table = stack.table().write(commits=30)

    wait_until(table.our_commits, "a compaction", interval=0.5)
    assert table.files() == {DAY: 1}
    table.assert_rows_intact()
    server.sam("delete", "--no-prompts")
    assert server.functions.list_functions()["Functions"] == []
