"""Runs the contract that every store keeps, whose checks are Rust, on a folder of a server."""

import subprocess
from collections.abc import Mapping

from support.cli import environment
from support.minio import Folder
from support.paths import ROOT


def assert_keeps_the_store_contract(folder: Folder, variables: Mapping[str, str]) -> None:
    command = ["cargo", "test", "--workspace", "--locked", "--lib", "store_contract::a_bucket", "--", "--ignored"]
    env = environment({**variables, "DREDGER_CONTRACT_URL": str(folder)})

    done = subprocess.run(command, cwd=ROOT, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    transcript = f"{done.stdout}\n{done.stderr}"
    assert done.returncode == 0, transcript
    # Cargo also succeeds if the name matches no test.
    assert "test result: ok. 1 passed;" in done.stdout, transcript
