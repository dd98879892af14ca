"""Older releases of delta-rs, which are stricter than the newest. Each runs in one long-lived process of its own."""

import atexit
import pickle
import subprocess
from pathlib import Path
from typing import Any

import pyarrow as pa

from support.readers import Rows, comparable
from support.tools import tool_venv

DRIVER = Path(__file__).with_name("old_reader_driver.py")

# Conditions that must all hold, such as [("id", "=", 5)].
Filters = list[tuple[str, str, Any]]


class ReaderError(Exception):
    """The release refused the table, or failed on it."""


def _from_stream(stream: bytes) -> pa.Table:
    data = pa.ipc.open_stream(stream).read_all()
    # Partition columns come as dictionaries, which pyarrow cannot join if they hold a null.
    columns = [c.cast(c.type.value_type) if pa.types.is_dictionary(c.type) else c for c in data.columns]
    return pa.table(columns, names=data.column_names)


class Release:
    """`name` is that of a file in tests/requirements."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self._stop)

    def __repr__(self) -> str:
        return self.name

    def query(self, table: Path) -> Rows:
        """Every row, through DataFusion."""
        return comparable(_from_stream(self._call("query", str(table))))

    def scan_arrow(self, table: Path, filters: Filters | None = None) -> pa.Table:
        """Through pyarrow, which skips files by their statistics in the log."""
        return _from_stream(self._call("scan", str(table), filters))

    def scan(self, table: Path, filters: Filters | None = None) -> Rows:
        return comparable(self.scan_arrow(table, filters))

    def delete(self, table: Path, where: str) -> None:
        self._call("delete", str(table), where)

    def _call(self, function: str, *arguments: object) -> Any:
        if self._process is None:
            # Isolated, or else the modules beside the driver would hide the standard library's.
            command = [str(tool_venv(self.name) / "python"), "-I", str(DRIVER)]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((function, arguments), self._process.stdin)
            self._process.stdin.flush()
            error, result = pickle.load(self._process.stdout)
        except BaseException:
            # After a crash or a timeout, the next test must not be given this one's reply.
            self._stop()
            raise
        if error is not None:
            raise ReaderError(f"{self.name}: {error}")
        return result

    def _stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None


DELTA_RS_1_6 = Release("delta-rs-1.6")
DELTA_RS_0_25 = Release("delta-rs-0.25")
RELEASES = [DELTA_RS_1_6, DELTA_RS_0_25]
