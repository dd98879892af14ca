"""Commit delete files to a table of format 2. PyIceberg has the parts for it, but no operation."""

import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import manifest
from pyiceberg.typedef import Record

from iceberg.relocate import FILE_PATH_ID
from iceberg.small_tables import SmallTable
from iceberg.state import EQUALITY_DELETES, POSITION_DELETES, plain

POSITION_ID = 2147483545


class DeleteManifestWriter(manifest.ManifestWriterV2):  # type: ignore[misc]
    def content(self) -> manifest.ManifestContent:
        return manifest.ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return {**super()._meta, "content": "deletes"}


def required_field(name: str, kind: pa.DataType, field_id: int) -> pa.Field:
    return pa.field(name, kind, nullable=False, metadata={"PARQUET:field_id": str(field_id)})


def path_bounds(lower: str, upper: str, field_id: int = FILE_PATH_ID) -> dict[str, object]:
    return {"lower_bounds": {field_id: lower.encode()}, "upper_bounds": {field_id: upper.encode()}}


def delete_positions(table: SmallTable, positions: Mapping[str, Sequence[int]], **entry: object) -> str:
    """One delete file for all of these data files. `entry` overrides fields of its manifest entry. Returns its path."""
    fields = [required_field("file_path", pa.string(), FILE_PATH_ID), required_field("pos", pa.int64(), POSITION_ID)]
    rows = [{"file_path": path, "pos": at} for path in sorted(positions) for at in sorted(positions[path])]
    deletes = pa.Table.from_pylist(rows, pa.schema(fields))
    return commit_delete_file(table, deletes, POSITION_DELETES, **path_bounds(min(positions), max(positions)) | entry)


def delete_equal(table: SmallTable, column: str, values: pa.Array) -> str:
    """Returns the path of the delete file."""
    field_id = table.writer().schema().find_field(column).field_id
    rows = pa.table([values], pa.schema([required_field(column, values.type, field_id)]))
    return commit_delete_file(table, rows, EQUALITY_DELETES, equality_ids=[field_id])


def commit_delete_file(table: SmallTable, rows: pa.Table, content: int, **fields: object) -> str:
    """`fields` go into its manifest entry."""
    writer, name = table.writer(), uuid.uuid4()
    path = f"{writer.location()}/data/{name}-deletes.parquet"
    pq.write_table(rows, plain(path))
    file = manifest.DataFile.from_args(
        content=manifest.DataFileContent(content),
        file_path=path,
        file_format=manifest.FileFormat.PARQUET,
        record_count=rows.num_rows,
        file_size_in_bytes=Path(plain(path)).stat().st_size,
        **{"partition": Record(), **fields},
    )

    parent, snapshot_id, sequence = writer.current_snapshot(), name.int >> 65, writer.last_sequence_number + 1
    output = writer.io.new_output(f"{writer.location()}/metadata/{name}-m0.avro")
    with DeleteManifestWriter(writer.spec(), writer.schema(), output, snapshot_id, "null") as deletes:
        deletes.add(manifest.ManifestEntry.from_args(data_file=file))
    output = writer.io.new_output(f"{writer.location()}/metadata/snap-{name}.avro")
    with manifest.write_manifest_list(2, output, snapshot_id, parent.snapshot_id, sequence, "null") as listing:
        listing.add_manifests([deletes.to_manifest_file(), *parent.manifests(writer.io)])

    snapshot = {
        "snapshot-id": snapshot_id,
        "parent-snapshot-id": parent.snapshot_id,
        "sequence-number": sequence,
        "timestamp-ms": int(time.time() * 1000),
        "manifest-list": output.location,
        "summary": {"operation": "delete"},
    }
    table.update({"action": "add-snapshot", "snapshot": snapshot})
    table.set_ref("main", snapshot_id, "branch")
    return path
