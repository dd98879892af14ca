"""Change a local table's files in place, to give it another engine's habits or faults."""

import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import fastavro

from iceberg.catalogs import Table
from iceberg.state import plain
from support.cli import Json

Change = Callable[[Json], object]


def keep(_: Json) -> None:
    pass


def edit_avro(path: str, record: Change = keep, schema: Change = keep) -> None:
    """Each record gets a block of its own, so that the file can be cut between any two."""
    file, output = Path(plain(path)), io.BytesIO()
    reader = fastavro.reader(io.BytesIO(file.read_bytes()))
    records, kind = list(reader), json.loads(reader.metadata["avro.schema"])
    for each in records:
        record(each)
    schema(kind)
    header = {key: value for key, value in reader.metadata.items() if not key.startswith("avro.")}
    fastavro.writer(output, kind, records, sync_interval=1, metadata=header)
    file.write_bytes(output.getvalue())


def cut_avro(path: str, blocks: int) -> None:
    """Keep only so many blocks. What is left is valid Avro."""
    file = Path(plain(path))
    whole = file.read_bytes()
    marker = whole[-16:]
    parts = whole.split(marker)[:-1]
    assert blocks + 1 < len(parts), "nothing would be cut off"
    file.write_bytes(b"".join(part + marker for part in parts[: blocks + 1]))


def edit_lists(table: Table, record: Change = keep, schema: Change = keep) -> None:
    """The manifest list of every snapshot."""
    for snapshot in table.state().snapshots.values():
        edit_avro(snapshot["manifest-list"], record, schema)


def edit_manifests(table: Table, entry: Change = keep, schema: Change = keep) -> None:
    """Every manifest. The lists get their new lengths."""
    lists = [snapshot["manifest-list"] for snapshot in table.state().snapshots.values()]
    for path in {manifest["manifest_path"] for each in lists for manifest in table.storage.avro(each)}:
        edit_avro(path, entry, schema)
    edit_lists(table, lambda listed: listed.update(manifest_length=len(table.storage.read(listed["manifest_path"]))))


def edit_metadata(table: Table, change: Change) -> None:
    state = table.state()
    change(state.metadata)
    file = Path(plain(state.path))
    file.write_text(json.dumps(state.metadata))
    file.with_name(f".{file.name}.crc").unlink(missing_ok=True)


def edit_snapshots(table: Table, change: Change) -> None:
    edit_metadata(table, lambda metadata: [change(snapshot) for snapshot in metadata["snapshots"]])


def objects_in(value: Any) -> Iterator[Json]:
    """Every JSON object in `value`, at any depth."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from objects_in(item)


def without_ids(schema: Json) -> None:
    for part in objects_in(schema):
        for name in ("field-id", "element-id", "key-id", "value-id"):
            part.pop(name, None)


def without_fields(*endings: str) -> Change:
    """Takes the fields whose names end so out of an Avro schema."""

    def change(schema: Json) -> None:
        for part in objects_in(schema):
            if "fields" in part:
                part["fields"] = [field for field in part["fields"] if not field["name"].endswith(endings)]

    return change
