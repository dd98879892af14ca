"""The vacuum function on the two logs that are hardest for it: one of very many wide files, and a very long one."""

import io
import json
import random
import time
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from bench import big_log
from bench.local import MEMORY_MIB
from bench.results import Row, against, megabytes, seconds, within_memory
from support.cli import Json
from support.fake_lambda import Function, start_function
from support.fake_s3 import FakeFolder, FakeS3, start_fake_s3
from support.log import Action
from support.minio import Folder, commit_name

WIDE_FILES = 1_000_000
COLUMN_TYPES = {f"col_{number}": kind for number, kind in enumerate(["long", "double", "string", "long"] * 8)}
FILES_PER_PART = 25_000
# Two more than make a checkpoint due.
COMMITS_AFTER_CHECKPOINT = 12

LONG_LOG_COMMITS = 100_000
# Reading all of the commits takes 47 s at best, with S3's latency and 64 requests at once.
LATENCY_SECONDS = 0.03
SHORT_TIMEOUT_SECONDS = 20
ORPHAN = "part-00000-orphan.parquet"


def _checkpoint_bytes(actions: list[Action]) -> bytes:
    sink = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(actions, big_log.CHECKPOINT_SCHEMA), sink, use_dictionary=False)
    return sink.getvalue()


def _wide_creation() -> list[Action]:
    protocol, metadata = big_log.creation()
    fields = [{"name": name, "type": kind, "nullable": True, "metadata": {}} for name, kind in COLUMN_TYPES.items()]
    schema = {
        "type": "struct",
        "fields": [*fields, {"name": "shard", "type": "long", "nullable": True, "metadata": {}}],
    }
    metadata["metaData"]["schemaString"] = json.dumps(schema)
    return [protocol, metadata]


def _wide_stats(rng: random.Random) -> str:
    def value(kind: str) -> object:
        if kind == "string":
            return f"{rng.getrandbits(128):032x}"
        return rng.randrange(10**9) if kind == "long" else round(rng.random() * 1e4, 4)

    low, high = ({name: value(kind) for name, kind in COLUMN_TYPES.items()} for _ in range(2))
    stats = {"numRecords": 1000, "minValues": low, "maxValues": high, "nullCount": dict.fromkeys(COLUMN_TYPES, 0)}
    return json.dumps(stats, separators=(",", ":"))


def _wide_checkpoint_parts(files: int) -> Iterator[bytes]:
    yield _checkpoint_bytes(_wide_creation())
    rng = random.Random(1)
    # Repeated from part to part, which is too far apart for a codec or a dictionary to gain by it.
    stats = [_wide_stats(rng) for _ in range(min(files, FILES_PER_PART))]
    for first in range(0, files, FILES_PER_PART):
        numbers = range(first, min(files, first + FILES_PER_PART))
        adds = [big_log.add(*divmod(number, big_log.FILES_PER_PARTITION)) for number in numbers]
        for add, text in zip(adds, stats, strict=False):
            add["add"]["stats"] = text
        yield _checkpoint_bytes(adds)


def _put_wide_table(table: Folder, files: int) -> None:
    """Only its log: a checkpoint at version 1, and enough commits after it for another to be due."""
    parts = list(_wide_checkpoint_parts(files))
    for number, part in enumerate(parts, 1):
        table.put(f"_delta_log/{1:020}.checkpoint.{number:010}.{len(parts):010}.parquet", part)
    for version in range(1, 2 + COMMITS_AFTER_CHECKPOINT):
        table.put(commit_name(version), big_log.commit_bytes([]))


def _put_long_table(table: FakeFolder, commits: int, has_checkpoint: bool) -> None:
    """Every commit adds a file, and all are within the retention."""
    actions = big_log.creation()
    table.put(commit_name(0), big_log.commit_bytes(actions))
    adds = [big_log.add(*divmod(version, big_log.FILES_PER_PARTITION)) for version in range(1, commits)]
    for version, add in enumerate(adds, 1):
        table.put(commit_name(version), big_log.commit_bytes([add]))
    names = [ORPHAN, *(add["add"]["path"] for add in adds)]
    table.put_all((name, b"", big_log.WRITTEN_SECONDS) for name in names)
    if has_checkpoint:
        table.put(f"_delta_log/{commits - 1:020}.checkpoint.parquet", _checkpoint_bytes(actions + adds))
        table.put("_delta_log/_last_checkpoint", json.dumps({"version": commits - 1, "size": commits + 1}).encode())


def _variables(s3: FakeS3) -> dict[str, str]:
    stack = {"DREDGER_BUCKET": "data", "DREDGER_STATE_BUCKET": "state", "DREDGER_MODE": "compact-and-vacuum"}
    return {**s3.variables(), **stack}


def _vacuum_to_the_end(function: Function, table: Folder) -> float:
    """Delivers the nightly job and whatever that requeues. Returns the seconds that they took."""
    started = time.perf_counter()
    job: Json = {"version": 1, "table": str(table), "task": "vacuum", "reason": "schedule"}
    function.deliver(job)
    while function.sent["vacuum"]:
        function.deliver(function.sent["vacuum"].pop())
    return time.perf_counter() - started


def checkpoint_row(size: float) -> Row:
    files = round(WIDE_FILES * size)
    with start_fake_s3() as s3, start_function("vacuum", _variables(s3), MEMORY_MIB, "release") as function:
        table = s3.bucket("data") / "wide"
        _put_wide_table(table, files)
        elapsed = _vacuum_to_the_end(function, table)
        peak_bytes = function.peak_bytes()
        name = f"_delta_log/{1 + COMMITS_AFTER_CHECKPOINT:020}.checkpoint.parquet"
        if name not in table.etags():
            raise RuntimeError("no checkpoint was written")
        written = table.get(name)
        actions = pq.read_table(pa.BufferReader(written), columns=["add.size"]).num_rows
        if actions != files + len(_wide_creation()):
            raise RuntimeError(f"the checkpoint of {files} files has {actions} actions")
    return {
        "Vacuum function writing a checkpoint": f"{files:,} files with statistics on {len(COLUMN_TYPES)} columns",
        "Memory": within_memory(peak_bytes, MEMORY_MIB),
        "Checkpoint": megabytes(len(written)),
        "Time": seconds(elapsed),
    }


def long_log_row(size: float, has_checkpoint: bool) -> Row:
    commits = round(LONG_LOG_COMMITS * size)
    with start_fake_s3() as s3, start_function("vacuum", _variables(s3), MEMORY_MIB, "release") as function:
        table = s3.bucket("data") / "long"
        _put_long_table(table, commits, has_checkpoint)
        s3.intercept = lambda _: time.sleep(LATENCY_SECONDS)
        function.timeout_seconds = SHORT_TIMEOUT_SECONDS
        elapsed = _vacuum_to_the_end(function, table)
        outcomes, peak_bytes = function.job_outcomes(), function.peak_bytes()
        data_files = {name for name in table.etags() if not name.startswith("_delta_log/")}
        if len(data_files - {ORPHAN}) != commits - 1:
            raise RuntimeError("live files were deleted")
    is_finished = outcomes[-1] == "done" and ORPHAN not in data_files
    form = "a checkpoint" if has_checkpoint else "no checkpoint"
    return {
        f"Vacuum function with a timeout of {SHORT_TIMEOUT_SECONDS} s": f"{commits:,} commits and {form}",
        "Outcome": against(outcomes[-1], "done", is_finished),
        "Invocations": str(len(outcomes)),
        "Reads per commit": f"{sum(request.is_commit for request in s3.requests) / commits:.2f}",
        "Memory": within_memory(peak_bytes, MEMORY_MIB),
        "Time": seconds(elapsed),
    }
