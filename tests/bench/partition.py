"""One partition of 10 GB through the real compact function, which must requeue itself to finish."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

from bench.assembly import start_like
from bench.big_log import commit_bytes
from bench.cost import template_memory_mb
from bench.harness import Bench
from bench.results import Table, at_least, seconds, within_memory
from bench.tables import row_count, source
from support import log, minio
from support.cli import Json
from support.fake_lambda import Function, start_function
from support.minio import Minio, Prefix, commit_name

FULL_BYTES = 10e9
# Far below Lambda's longest, so that the job takes several invocations.
FULL_TIMEOUT_SECONDS = 30
SHORTEST_TIMEOUT_SECONDS = 5


@contextmanager
def _minio_in(folder: Path) -> Iterator[tuple[Minio, Path]]:
    """A server and its data folder. The outputs would not fit in memory, where it otherwise keeps them."""
    folder.mkdir(exist_ok=True)
    with (
        patch.object(minio, "RAM_DISK", folder),
        patch.object(minio, "RAM_DISK_NEEDED_BYTES", 0),
        minio.start_minio() as server,
    ):
        (data,) = folder.glob("*/data")
        yield server, data


def _fill(table: Prefix, data: Path, wanted_bytes: float) -> None:
    """The files of `batch`, over and over. MinIO keeps an object as a folder, so hard links repeat it for nothing."""
    original, stored = source("batch"), data / table.bucket / table.prefix
    start_like(table, original)
    files = sorted(log.live_files(original), key=lambda file: str(file["path"]))
    adds: list[log.Action] = []
    total = 0
    for number, file in enumerate(cycle(files)):
        name = f"part-{number:06}.parquet"
        if number < len(files):
            table.put(name, log.data_path(original, file).read_bytes())
        else:
            first = adds[number % len(files)]["add"]["path"]
            shutil.copytree(stored / first, stored / name, copy_function=os.link)
        adds.append({"add": {**file, "path": name, "modificationTime": number}})
        total += file["size"]
        if total >= wanted_bytes:
            break
    table.put(commit_name(1), commit_bytes(adds))


def _cpu_seconds(function: Function) -> float:
    fields = Path(f"/proc/{function.process.pid}/stat").read_text().rpartition(")")[2].split()
    user, system = fields[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _run_to_the_end(table: Prefix, memory_mb: int, timeout_seconds: float) -> Json:
    server = table.server
    stack = {"DREDGER_BUCKET": table.bucket, "DREDGER_STATE_BUCKET": server.new_bucket().bucket}
    # Waiting for commits to settle would take much of so short an invocation.
    variables = {**server.variables(), **stack, "DREDGER_WRITERS": "conditional"}
    with start_function("compact", variables, memory_mb, "release") as function:
        function.timeout_seconds = timeout_seconds
        started = time.perf_counter()
        function.deliver({"version": 1, "table": str(table), "task": "compact", "reason": "manual"})
        while function.sent["compact"]:
            function.deliver(function.sent["compact"].pop())
        if function.errors():
            raise RuntimeError(f"the function logged errors: {function.errors()}")
        return {
            "seconds": time.perf_counter() - started,
            "cpu_seconds": _cpu_seconds(function),
            "peak_bytes": function.peak_bytes(),
            "invocations": len(function.job_outcomes()),
        }


def partition(bench: Bench) -> list[Table]:
    memory_mb = bench.function_mb or template_memory_mb()
    timeout_seconds = max(SHORTEST_TIMEOUT_SECONDS, FULL_TIMEOUT_SECONDS * bench.size)
    before, after = bench.scratch / "partition-before", bench.scratch / "partition-after"
    with _minio_in(bench.scratch / "partition") as (server, data):
        table = server.new_bucket() / "large"
        _fill(table, data, FULL_BYTES * bench.size)
        (table / "_delta_log").download(before / "_delta_log")
        usage = _run_to_the_end(table, memory_mb, timeout_seconds)
        (table / "_delta_log").download(after / "_delta_log")

    inputs, outputs = log.live_files(before), log.our_files(after)
    left = len(log.live_files(after)) - len(outputs)
    # The last file may have nothing small to be merged with.
    if left > 1 or row_count(after) != row_count(before):
        raise RuntimeError(f"{left} inputs are left, and {row_count(before)} rows became {row_count(after)}")
    read, written = (sum(file["size"] for file in files) for files in (inputs, outputs))
    invocations = usage["invocations"]
    row = {
        "Input": f"{read / 1e9:.1f} GB in {len(inputs):,} files",
        "Output": f"{written / 1e9:.1f} GB in {len(outputs):,} files",
        # A shrunken table may fit in one.
        f"Invocations of {timeout_seconds:g} s": at_least(invocations, 2 if bench.size == 1 else 1, "{}"),
        "Time": seconds(usage["seconds"]),
        "Processor time": seconds(usage["cpu_seconds"]),
        "MB/s per core": f"{read / 1e6 / usage['cpu_seconds']:.0f}",
        "Peak memory": within_memory(usage["peak_bytes"], memory_mb),
    }
    return [[row]]
