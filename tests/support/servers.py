"""Start a server as a process, and stop it again."""

import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from support.net import wait_until


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def process_group(command: Sequence[object], **options: Any) -> Iterator[subprocess.Popen[str]]:
    """On the way out it is killed with all that it has started, such as a JVM or warm functions."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, text=True, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def serving(command: Sequence[object], port: int, variables: Mapping[str, str] | None = None) -> Iterator[None]:
    """Run `command` in a scratch folder, from the time that it listens on `port`."""
    with tempfile.TemporaryDirectory(prefix="dredger-server-") as scratch:
        log = Path(scratch) / "server.log"
        env = {"PATH": os.environ["PATH"], "HOME": scratch, **(variables or {})}
        with (
            log.open("w") as output,
            process_group(
                command, env=env, cwd=scratch, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            ) as process,
        ):
            wait_until(lambda: process.poll() is not None or is_listening(port), f"{command[0]} to start")
            if process.poll() is not None:
                raise RuntimeError(f"{command[0]} stopped:\n{log.read_text()}")
            yield
