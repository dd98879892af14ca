"""Small tables for this suite. Writing one locally and uploading it lets a test choose its age."""

import io
import json
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import write_deltalake

from support.azurite import Container
from support.gcs import GcsFolder
from support.log import DAY, Action, commit_info, is_ours, now_millis, of_kind
from support.minio import Folder, Prefix, commit_name
from support.readers import delta_rs_arrow
from support.tables import first_actions

ROWS_PER_FILE = 10

# A folder that delta-rs can reach.
ServedFolder = Prefix | Container | GcsFolder


def batch(number: int, day: str = "monday") -> pa.Table:
    ids = range(number * ROWS_PER_FILE, (number + 1) * ROWS_PER_FILE)
    return pa.table({"id": pa.array(ids, pa.int64()), "day": [day] * ROWS_PER_FILE})


def ids_of(batches: Iterable[int]) -> list[int]:
    return sorted(row for number in batches for row in batch(number)["id"].to_pylist())


def write_table(folder: Path, files: int = 6, days: Sequence[str] = ()) -> Path:
    """One commit per file. With `days` it is partitioned, and they take turns."""
    for number in range(files):
        rows = batch(number, days[number % len(days)]) if days else batch(number)
        write_deltalake(folder, rows, mode="append", partition_by=["day"] if days else None)
    return folder


def read_ids(table: ServedFolder, version: int | None = None) -> list[int]:
    """As delta-rs sees them."""
    return sorted(delta_rs_arrow(str(table), version, table.server.variables())["id"].to_pylist())


def read_copy(table: Folder) -> list[int]:
    """The same, from a copy. delta-rs keeps the GIL while it waits, so a server in this process cannot answer it."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = table.download(Path(scratch))
        return sorted(delta_rs_arrow(copy)["id"].to_pylist())


def our_versions(table: Folder) -> list[int]:
    return [version for version in table.versions() if is_ours(table.commit(version))]


def parquet_bytes(rows: pa.Table) -> bytes:
    sink = io.BytesIO()
    pq.write_table(rows, sink)
    return sink.getvalue()


def add(path: str, size: int) -> Action:
    fields = {"partitionValues": {}, "modificationTime": now_millis(), "dataChange": True}
    return {"add": {"path": path, "size": size, **fields}}


def remove(path: str) -> Action:
    return {"remove": {"path": path, "deletionTimestamp": now_millis(), "dataChange": True}}


def commit_bytes(actions: Iterable[Action]) -> bytes:
    return "".join(json.dumps(action) + "\n" for action in actions).encode()


def put_commit(table: Folder, version: int, actions: Iterable[Action]) -> None:
    """With a plain PUT, which replaces whatever has that version. Unless `actions` name a writer, it is delta-rs."""
    actions = list(actions)
    info = [] if of_kind(actions, "commitInfo") else [commit_info()]
    table.put(commit_name(version), commit_bytes([*info, *actions]))


def stage(table: Folder, number: int) -> Action:
    """Upload a batch for an unpartitioned table, and return the action that would commit it."""
    name, contents = f"staged-{number}.parquet", parquet_bytes(batch(number))
    table.put(name, contents)
    return add(name, len(contents))


def append_large_files(table: Folder) -> list[str]:
    """Files whose output is uploaded in parts. Returns their names."""
    rng, rows, adds = np.random.default_rng(1), 1_500_000, []
    for number in range(3):
        contents = parquet_bytes(pa.table({"id": rng.integers(0, 2**63, rows), "day": pa.nulls(rows, pa.string())}))
        table.put(f"large-{number}.parquet", contents)
        adds.append(add(f"large-{number}.parquet", len(contents)))
    put_commit(table, table.versions()[-1] + 1, adds)
    return [action["add"]["path"] for action in adds]


def append(table: Folder, numbers: Iterable[int]) -> None:
    put_commit(table, table.versions()[-1] + 1, [stage(table, number) for number in numbers])


def create(table: Folder, files: int = 6, properties: Mapping[str, str] | None = None) -> Folder:
    """An unpartitioned table, written in place as one commit."""
    adds = [stage(table, number) for number in range(files)]
    put_commit(table, 0, [*first_actions(batch(0).schema, properties=properties), *adds])
    return table


def append_empty_commits(table: Folder, count: int) -> None:
    """As a streaming writer does while no rows arrive."""
    first = table.versions()[-1] + 1
    for version in range(first, first + count):
        put_commit(table, version, [commit_info("STREAMING UPDATE")])


def put_orphans(table: Folder, count: int) -> set[str]:
    """Files that no commit mentions, and that are old enough for vacuum to delete."""
    names = {f"part-{number:05}-orphan.parquet" for number in range(count)}
    table.put_all((name, b"PAR1", time.time() - 30 * DAY) for name in names)
    return names


def checkpoints(table: Folder) -> list[int]:
    return sorted({int(name[:20]) for name in (table / "_delta_log").etags() if ".checkpoint." in name})
