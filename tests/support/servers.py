"""Start a server as a process, and stop it again."""

import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from support.net import wait_until


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(command: Sequence[object], port: int, variables: Mapping[str, str] | None = None) -> Iterator[None]:
    """Run `command` in a scratch folder, from the time that it listens on `port`."""
    with tempfile.TemporaryDirectory(prefix="dredger-server-") as scratch:
        log = Path(scratch) / "server.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [str(word) for word in command],
                env={"PATH": os.environ["PATH"], "HOME": scratch, **(variables or {})},
                cwd=scratch,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            wait_until(lambda: process.poll() is not None or is_listening(port), f"{command[0]} to start")
            if process.poll() is not None:
                raise RuntimeError(f"{command[0]} stopped:\n{log.read_text()}")
            yield
        finally:
            process.kill()
            process.wait()
