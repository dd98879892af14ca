"""Run the `dredger` binary."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.net import CLOUD_VARIABLES, unreachable_clouds
from support.paths import binary

Json = dict[str, Any]
Env = Mapping[str, str] | None

# Lets vacuum delete whatever has been removed from the table, however recently.
NO_RETENTION = ("--retain", "0h", "--allow-short-retention")
# Saves the 2 seconds for which a commit settles in a folder that Spark has written to.
NO_SETTLING = ("--writers", "conditional")
# Makes `maintain` rewrite no file.
UPKEEP_ONLY = ("--auto", "--min-files", "1000", "--cold-after", "36500d", "--max-deleted", "none")


def environment(extra: Env = None) -> dict[str, str]:
    """This process's environment without the user's cloud and Dredger settings, plus `extra`."""
    dropped = (*CLOUD_VARIABLES, "DREDGER_")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return {**inherited, **unreachable_clouds(), **(extra or {})}


def command(*args: object) -> list[str]:
    return [str(binary()), *map(str, args)]


def run(
    *args: object, status: int | None = 0, env: Env = None, cwd: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """Run to the end and check the exit status, unless `status` is None."""
    done = subprocess.run(
        command(*args), env=environment(env), cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    transcript = f"dredger {' '.join(map(str, args))}\nexit {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "panicked at" not in done.stderr, transcript
    assert status is None or done.returncode == status, transcript
    return done


def report(*args: object, status: int | None = 0, env: Env = None, cwd: Path | None = None) -> Json:
    """Run with --json and return the one object that is printed."""
    printed = json.loads(run(*args, "--json", status=status, env=env, cwd=cwd).stdout)
    assert isinstance(printed, dict), printed
    _assert_warnings_have_codes(printed)
    return printed


def _assert_warnings_have_codes(value: object) -> None:
    if isinstance(value, dict):
        assert len(value.get("warnings", [])) == len(value.get("warning_codes", [])), value
        value = list(value.values())
    for inner in value if isinstance(value, list) else []:
        _assert_warnings_have_codes(inner)


@dataclass
class Background:
    process: subprocess.Popen[bytes]
    stderr: Path

    def log(self) -> list[Json]:
        """The complete JSON lines written to standard error so far."""
        return [json.loads(line) for line in self.stderr.read_text().split("\n")[:-1]]

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        self.process.send_signal(how)
        return self.process.wait(timeout=60)


@contextmanager
def background(*args: object, env: Env = None, program: Path | None = None) -> Iterator[Background]:
    """Start a long-running command, and kill it on the way out if it is still running."""
    with tempfile.NamedTemporaryFile(suffix=".log") as stderr:
        words = command(*args)
        if program:
            words[0] = str(program)
        process = subprocess.Popen(
            words, env=environment(env), stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=stderr
        )
        try:
            yield Background(process, Path(stderr.name))
        finally:
            process.kill()
            process.wait()
            print(Path(stderr.name).read_text()[-4000:])
