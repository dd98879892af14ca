"""Small tables that PyIceberg writes, for the tests that need no Spark."""

import json
import os
import re
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyiceberg.catalog.rest import RestCatalog

from iceberg.catalogs import GlueTable, HadoopTable, RestTable, contents
from iceberg.readers import pyiceberg_rows
from iceberg.relocate import relocate
from iceberg.state import State, Storage, plain
from support.cli import Json
from support.iceberg_rest import CatalogProxy, Request, send
from support.iceberg_tools import pyiceberg_properties

HOUR, DAY = 3600, 86400
SCHEMA = pa.schema([("id", pa.int64()), ("p", pa.int32()), ("s", pa.string())])
BATCH = 10


def batch(number: int) -> pa.Table:
    ids = range(number * BATCH, (number + 1) * BATCH)
    return pa.table([list(ids), [i % 2 for i in ids], [f"row {i}" for i in ids]], SCHEMA)


def ids_of(*batches: int) -> list[int]:
    return [number * BATCH + i for number in batches for i in range(BATCH)]


def age(path: Path, seconds: float) -> Path:
    """Date a file, or every file under a folder, this long ago."""
    for each in [path, *path.rglob("*")]:
        os.utime(each, (time.time() - seconds,) * 2)
    return path


def earlier(metadata: bytes, seconds: float) -> bytes:
    """A metadata file with each of its times moved this far into the past."""
    times = rb'("(?:timestamp|last-updated)-ms" *: *)(\d+)'
    return re.sub(times, lambda found: b"%b%d" % (found[1], int(found[2]) - seconds * 1000), metadata)


def let_pass(folder: Path, seconds: float) -> None:
    """Make every file and Iceberg snapshot under a folder this much older, and keep their order."""
    for path in list(folder.rglob("*")):
        if path.name.endswith(".metadata.json.crc"):
            path.unlink()
        elif path.is_file():
            modified = path.stat().st_mtime - seconds
            if path.name.endswith(".metadata.json"):
                path.write_bytes(earlier(path.read_bytes(), seconds))
            os.utime(path, (modified, modified))


class SmallTable(RestTable):
    def writer(self) -> Any:
        """PyIceberg's handle on the table as it is now."""
        return RestCatalog("rest", uri=self.url, **pyiceberg_properties(self.storage.aws.url)).load_table(
            self.identifier
        )

    @property
    def folder(self) -> Path:
        return Path(plain(self.state().location))

    def append(self, number: int, **options: Any) -> int:
        """Returns the id of main's snapshot afterwards."""
        writer = self.writer()
        writer.append(batch(number), **options)
        return int(writer.current_snapshot().snapshot_id)

    def ids(self, ref: int | str | None = None) -> list[int]:
        state = self.state()
        snapshot = state.refs[ref]["snapshot-id"] if isinstance(ref, str) else ref
        return sorted(row["id"] for row in pyiceberg_rows(state, snapshot))

    def update(self, *updates: Json) -> None:
        """Commit these updates of the REST protocol, whatever has happened to the table."""
        body = json.dumps({"requirements": [], "updates": updates}).encode()
        reply = send(self.url, Request("POST", self.route, {}, body))
        assert reply.status == 200, reply.body

    def set_ref(self, name: str, snapshot: int, kind: str = "tag", **retention: int) -> None:
        limits = {key.replace("_", "-"): value for key, value in retention.items()}
        self.update({"action": "set-snapshot-ref", "ref-name": name, "snapshot-id": snapshot, "type": kind, **limits})

    def edit_metadata(self, **changes: Any) -> None:
        """In place, for what no writer would do. The catalog reads the file again at each request."""
        state = self.state()
        changed = {**state.metadata, **{key.replace("_", "-"): value for key, value in changes.items()}}
        path = Path(plain(state.path))
        path.write_text(json.dumps(changed))
        path.with_name(f".{path.name}.crc").unlink(missing_ok=True)

    def date_snapshots(self, *seconds_ago: float) -> None:
        """One age for each snapshot, oldest first. The files become as old as the oldest."""
        state = self.state()
        times = {key: int((time.time() - ago) * 1000) for key, ago in zip(self.history(), seconds_ago, strict=True)}
        dated = {
            name: [{**entry, "timestamp-ms": times[entry["snapshot-id"]]} for entry in state.metadata[name]]
            for name in ("snapshots", "snapshot-log")
        }
        self.edit_metadata(**dated)
        age(self.folder, max(seconds_ago))

    def history(self) -> list[int]:
        """The ids of all snapshots, oldest first."""
        snapshots = self.state().snapshots
        return sorted(
            snapshots, key=lambda key: (snapshots[key].get("sequence-number", 0), snapshots[key]["timestamp-ms"])
        )

    def through(self, proxy: CatalogProxy) -> "SmallTable":
        return replace(self, url=proxy.url)


class Lake:
    """A namespace of the REST catalog, and a folder for its tables."""

    def __init__(self, storage: Storage, url: str, namespace: str, folder: Path) -> None:
        self.storage, self.url, self.namespace, self.folder = storage, url, namespace, folder
        self.client = RestCatalog("rest", uri=url, **pyiceberg_properties(storage.aws.url))
        self.client.create_namespace(namespace)

    def table(
        self,
        name: str = "orders",
        batches: int = 3,
        properties: dict[str, str] | None = None,
        partitioned: bool = False,
        location: str | None = None,
        schema: Any = SCHEMA,
    ) -> SmallTable:
        """With a snapshot for each batch, which adds one file to each partition."""
        table = SmallTable(self.storage, self.namespace, name, self.url)
        where = location or f"file://{self.folder}/{name}"
        writer = self.client.create_table(table.identifier, schema, where, properties=properties or {})
        if partitioned:
            writer.update_spec().add_identity("p").commit()
        for number in range(batches):
            writer.append(batch(number))
        return table

    def without_catalog(self, table: SmallTable, bucket: str | None = None) -> HadoopTable:
        """Move the table to another folder or to a bucket, laid out for a Hadoop catalog."""
        local = HadoopTable(self.storage, self.namespace, table.name, str(self.folder / "warehouse"))
        moved = replace(local, warehouse=f"s3://{bucket}") if bucket else local
        copy = relocate(table.folder, Path(local.folder), moved.folder)
        if bucket:
            for path, body in contents(copy).items():
                self.storage.write(f"{moved.folder}/{path.relative_to(copy)}", body)
        shutil.rmtree(table.folder)
        self.client.drop_table(table.identifier)
        return moved

    def in_rest(self, name: str, state: State) -> SmallTable:
        """A name in the REST catalog for this version of a table."""
        self.client.register_table(f"{self.namespace}.{name}", state.path)
        return SmallTable(self.storage, self.namespace, name, self.url)

    def in_glue(self, name: str, state: State, **parameters: str) -> GlueTable:
        """A name in Glue for this version of a table."""
        glue = self.storage.glue
        with suppress(glue.exceptions.AlreadyExistsException):
            glue.create_database(DatabaseInput={"Name": self.namespace})
        entry = {
            "Name": name,
            "TableType": "EXTERNAL_TABLE",
            "Parameters": {"table_type": "ICEBERG", "metadata_location": state.path, **parameters},
            "StorageDescriptor": {"Location": state.location},
        }
        glue.create_table(DatabaseName=self.namespace, TableInput=entry)
        return GlueTable(self.storage, self.namespace, name)

    def drop(self) -> None:
        """From both catalogs. The files stay."""
        for identifier in self.client.list_tables(self.namespace):
            self.client.drop_table(identifier)
        self.client.drop_namespace(self.namespace)
        with suppress(self.storage.glue.exceptions.EntityNotFoundException):
            self.storage.glue.delete_database(Name=self.namespace)
