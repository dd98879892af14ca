"""A table of very many files, of which only the log is real. Its data files are there, but empty."""

import json
import os
import uuid
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from support.log import DELTA_RS, Action

FILES_PER_PARTITION = 100
DEAD_FILES_PER_PARTITION = 10
# Long enough ago for any default retention.
WRITTEN_SECONDS = 1_600_000_000
# The same table twice: as a checkpoint, and as commits that were never checkpointed.
FORMS = "checkpoint", "commits"

_TEXT_MAP = pa.map_(pa.string(), pa.string())
_FILE = {"path": pa.string(), "partitionValues": _TEXT_MAP, "size": pa.int64(), "dataChange": pa.bool_()}
_METADATA = {
    "id": pa.string(),
    "format": pa.struct({"provider": pa.string(), "options": _TEXT_MAP}),
    "schemaString": pa.string(),
    "partitionColumns": pa.list_(pa.string()),
    "configuration": _TEXT_MAP,
}
CHECKPOINT_SCHEMA = pa.schema(
    {
        "protocol": pa.struct({"minReaderVersion": pa.int32(), "minWriterVersion": pa.int32()}),
        "metaData": pa.struct(_METADATA),
        "add": pa.struct({**_FILE, "modificationTime": pa.int64(), "stats": pa.string()}),
    }
)


def creation() -> list[Action]:
    column: Action = {"type": "long", "nullable": True, "metadata": {}}
    fields = [{"name": name, **column} for name in ("id", "value", "shard")]
    metadata = {
        "id": str(uuid.UUID(int=1)),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": ["shard"],
        "configuration": {},
    }
    return [{"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}, {"metaData": metadata}]


def file_name(partition: int, number: int) -> str:
    scattered = uuid.uuid5(uuid.NAMESPACE_OID, f"{partition}/{number}")
    return f"shard={partition}/part-00000-{scattered}-c000.snappy.parquet"


def add(partition: int, number: int) -> Action:
    low, high = {"id": number * 1000, "value": 0}, {"id": number * 1000 + 999, "value": partition}
    stats = {"numRecords": 1000, "minValues": low, "maxValues": high, "nullCount": {"id": 0, "value": 0}}
    file = {"path": file_name(partition, number), "partitionValues": {"shard": str(partition)}, "size": 20_000 + number}
    return {"add": {**file, "modificationTime": WRITTEN_SECONDS * 1000, "dataChange": True, "stats": json.dumps(stats)}}


def commit_bytes(actions: Iterable[Action]) -> bytes:
    """With a writer that Dredger may commit beside."""
    info = {"commitInfo": {"operation": "WRITE", "engineInfo": DELTA_RS}}
    return "".join(json.dumps(action, separators=(",", ":")) + "\n" for action in [info, *actions]).encode()


def write(folder: Path, partitions: int) -> None:
    """Into `data`, and one `_delta_log` for each form. Every commit adds a file to every partition."""
    checkpointed, plain = (folder / form / "_delta_log" for form in FORMS)
    checkpointed.mkdir(parents=True)
    plain.mkdir(parents=True)
    last = FILES_PER_PARTITION - 1
    with pq.ParquetWriter(checkpointed / f"{last:020}.checkpoint.parquet", CHECKPOINT_SCHEMA) as checkpoint:
        batches = []
        for version in range(FILES_PER_PARTITION):
            actions = (creation() if version == 0 else []) + [add(shard, version) for shard in range(partitions)]
            (plain / f"{version:020}.json").write_bytes(commit_bytes(actions))
            batches.append(pa.Table.from_pylist(actions, CHECKPOINT_SCHEMA))
        # In one row group, as Spark would write it, which is the harder case for a reader's memory.
        checkpoint.write_table(pa.concat_tables(batches))
    os.link(plain / f"{last:020}.json", checkpointed / f"{last:020}.json")
    size = partitions * FILES_PER_PARTITION + len(creation())
    (checkpointed / "_last_checkpoint").write_text(json.dumps({"version": last, "size": size}))

    for partition in range(partitions):
        numbers = range(FILES_PER_PARTITION + DEAD_FILES_PER_PARTITION)
        first, *others = (folder / "data" / file_name(partition, number) for number in numbers)
        first.parent.mkdir(parents=True)
        first.touch()
        os.utime(first, (WRITTEN_SECONDS, WRITTEN_SECONDS))
        for other in others:
            os.link(first, other)
    for file in (*checkpointed.iterdir(), *plain.iterdir()):
        os.utime(file, (WRITTEN_SECONDS, WRITTEN_SECONDS))
