"""The contract that every store keeps, on a bucket. The checks themselves are Rust."""

import subprocess

import pytest

from support.cli import environment
from support.paths import ROOT


# It may have to compile the tests first.
@pytest.mark.timeout(1800)
def test_a_bucket_keeps_the_store_contract(server, bucket):
    command = ["cargo", "test", "--workspace", "--locked", "--lib", "store_contract::a_bucket", "--", "--ignored"]
    env = environment({**server.variables(), "DREDGER_CONTRACT_URL": str(bucket / "contract")})

    done = subprocess.run(command, cwd=ROOT, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    transcript = f"{done.stdout}\n{done.stderr}"
    assert done.returncode == 0, transcript
    # Cargo also succeeds if the name matches no test.
    assert "test result: ok. 1 passed;" in done.stdout, transcript
