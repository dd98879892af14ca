"""What a table's metadata files say, read with plain JSON and Avro libraries."""

import gzip
import io
import json
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import fastavro
import pyarrow.parquet as pq

from support.cli import Json
from support.ministack import MiniStack

EXISTING, ADDED, DELETED = 0, 1, 2
DATA, POSITION_DELETES, EQUALITY_DELETES = 0, 1, 2
GZIP = b"\x1f\x8b"

# Dates, decimals and the like are wanted as they are stored.
fastavro.read.LOGICAL_READERS.clear()
fastavro.write.LOGICAL_WRITERS.clear()


def plain(path: str) -> str:
    """One spelling for `file:/a`, `file:///a` and `/a`."""
    return re.sub(r"^file:/+", "/", path)


def parse_metadata(contents: bytes) -> Json:
    return dict(json.loads(gzip.decompress(contents) if contents.startswith(GZIP) else contents))


def by_id(pairs: list[Json] | None) -> dict[int, Any]:
    return {pair["key"]: pair["value"] for pair in pairs or []}


class Storage:
    """Local folders, and MiniStack's S3 and Glue."""

    def __init__(self, aws: MiniStack) -> None:
        self.aws = aws
        self.glue: Any = aws.session.client("glue", endpoint_url=aws.url)

    def read(self, path: str) -> bytes:
        if path.startswith("s3://"):
            return self.aws.read(*path.removeprefix("s3://").split("/", 1))
        return Path(plain(path)).read_bytes()

    def write(self, path: str, contents: bytes) -> None:
        if path.startswith("s3://"):
            bucket, key = path.removeprefix("s3://").split("/", 1)
            self.aws.s3.put_object(Bucket=bucket, Key=key, Body=contents)
        else:
            Path(plain(path)).parent.mkdir(parents=True, exist_ok=True)
            Path(plain(path)).write_bytes(contents)

    def avro(self, path: str) -> list[Json]:
        return list(fastavro.reader(io.BytesIO(self.read(path))))

    def parquet(self, path: str) -> pq.ParquetFile:
        return pq.ParquetFile(io.BytesIO(self.read(path)))

    def listing(self, folder: str) -> set[str]:
        if folder.startswith("s3://"):
            bucket, prefix = folder.removeprefix("s3://").split("/", 1)
            return {f"s3://{bucket}/{key}" for key in self.aws.keys(bucket, f"{prefix}/")}
        return {str(path) for path in Path(plain(folder)).rglob("*") if path.is_file()}


class State:
    """One metadata file. Everything of its current snapshot is read at once, since vacuum may delete it."""

    def __init__(self, storage: Storage, path: str) -> None:
        self.storage, self.path = storage, path
        self.metadata = parse_metadata(storage.read(path))
        self.version: int = self.metadata["format-version"]
        self.location: str = self.metadata["location"]
        self.properties: dict[str, str] = self.metadata.get("properties", {})
        self.refs: dict[str, Json] = self.metadata.get("refs", {})
        self.snapshots: dict[int, Json] = {each["snapshot-id"]: each for each in self.metadata.get("snapshots", [])}
        self.snapshot = self.snapshots.get(self.metadata.get("current-snapshot-id", -1), {})
        self.manifests = storage.avro(self.snapshot["manifest-list"]) if self.snapshot else []
        self.entries = [(manifest, storage.avro(manifest["manifest_path"])) for manifest in self.manifests]
        live = list(self._live_files())
        self.data = {file["file_path"]: file for file in live if file.get("content", DATA) == DATA}
        self.deletes = [file for file in live if file.get("content", DATA) != DATA]

    def _live_files(self) -> Iterator[Json]:
        """Each with its `spec_id`, and the `sequence` and `file_sequence` that it has or inherits."""
        for manifest, entries in self.entries:
            inherited = manifest.get("sequence_number", 0)
            for entry in entries:
                if entry["status"] != DELETED:
                    data, file = entry.get("sequence_number"), entry.get("file_sequence_number")
                    yield {
                        **entry["data_file"],
                        "spec_id": manifest["partition_spec_id"],
                        "sequence": inherited if data is None else data,
                        "file_sequence": inherited if file is None else file,
                    }

    @cached_property
    def schema(self) -> Json:
        current = [s for s in self.metadata.get("schemas", []) if s["schema-id"] == self.metadata["current-schema-id"]]
        return dict(current[0] if current else self.metadata["schema"])

    def reachable(self) -> set[str]:
        """Every file that some snapshot needs."""
        statistics = self.metadata.get("statistics", []) + self.metadata.get("partition-statistics", [])
        lists = {snapshot["manifest-list"] for snapshot in self.snapshots.values()}
        manifests = {manifest["manifest_path"] for path in lists for manifest in self.storage.avro(path)}
        entries = (entry for path in manifests for entry in self.storage.avro(path))
        files = {entry["data_file"]["file_path"] for entry in entries if entry["status"] != DELETED}
        return set(map(plain, lists | manifests | files | {each["statistics-path"] for each in statistics}))

    def stored(self) -> set[str]:
        """Every file in the table's folders."""
        others = (self.properties.get(name) for name in ("write.data.path", "write.metadata.path"))
        return {path for folder in (self.location, *others) if folder for path in self.storage.listing(folder)}
