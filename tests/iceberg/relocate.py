"""Copy a table that was written on another machine, and make every path that it records lead into the copy."""

import gzip
import io
import json
import re
import struct
from pathlib import Path
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

from iceberg.state import POSITION_DELETES, parse_metadata
from support import tables
from support.cli import Json

FILE_PATH_ID = 2147483546
PUFFIN = b"PFA1"


def version_of(metadata: Path) -> int:
    """From `v3.metadata.json` or `00003-UUID.metadata.json`."""
    return int(re.findall(r"\d+", metadata.name)[0])


class Relocation:
    def __init__(self, folder: Path, old: str, new: str, correct_sizes: bool) -> None:
        self.folder, self.new, self.correct_sizes = folder, new, correct_sizes
        # One table's paths may be spelt with and without a scheme and a host.
        self.old = re.compile(
            r"(\w+:(//[^/]*)?)?" + re.escape(re.sub(r"^\w+:(//[^/]*)?", "", old).rstrip("/")) + "(?=/|$)"
        )
        # By how many bytes each rewritten file grew. Recorded sizes change by as much, so wrong ones stay wrong.
        self.growth: dict[Path, int] = {}

    def relative(self, path: str) -> str:
        if not (found := self.old.match(path)):
            raise ValueError(f"{path} is outside the table")
        return path[found.end() :]

    def moved(self, path: str) -> str:
        return self.new + self.relative(path)

    def copy_of(self, path: str) -> Path:
        return Path(f"{self.folder}{self.relative(path)}")

    def rewrite(self, path: str, change: Any) -> int:
        """Pass a file's contents through `change`, once. Expired files may be missing."""
        file = self.copy_of(path)
        if file not in self.growth and file.exists():
            before = file.read_bytes()
            self.growth[file] = file.write_bytes(change(before)) - len(before)
        return self.growth.get(file, 0)

    def avro(self, path: str, change_record: Any) -> int:
        def change(contents: bytes) -> bytes:
            reader, output = fastavro.reader(io.BytesIO(contents)), io.BytesIO()
            records = list(reader)
            for record in records:
                change_record(record)
            header = {key: value for key, value in reader.metadata.items() if not key.startswith("avro.")}
            schema = json.loads(reader.metadata["avro.schema"])
            fastavro.writer(output, schema, records, codec=reader.codec, metadata=header)
            return output.getvalue()

        return self.rewrite(path, change)

    def listed_manifest(self, manifest: Json) -> None:
        manifest["manifest_length"] += self.avro(manifest["manifest_path"], self.entry)
        manifest["manifest_path"] = self.moved(manifest["manifest_path"])

    def entry(self, entry: Json) -> None:
        file = entry["data_file"]
        if file.get("content") == POSITION_DELETES:
            change = {"PUFFIN": self.puffin, "PARQUET": self.positions}[file["file_format"].upper()]
            file["file_size_in_bytes"] += self.rewrite(file["file_path"], change)
            for side in ("lower_bounds", "upper_bounds"):
                file[side] = file.get(side) and [moved for bound in file[side] for moved in self.bound(bound)]
            if file["file_format"].upper() == "PARQUET":
                file["split_offsets"] = None
        if self.correct_sizes and (stored := self.copy_of(file["file_path"])).exists():
            file["file_size_in_bytes"] = stored.stat().st_size
        for name in ("file_path", "referenced_data_file"):
            if file.get(name):
                file[name] = self.moved(file[name])

    def bound(self, bound: Json) -> list[Json]:
        """A bound that was cut short of the table's location is dropped."""
        if bound["key"] != FILE_PATH_ID:
            return [bound]
        path = bound["value"].decode()
        return [{**bound, "value": self.moved(path).encode()}] if self.old.match(path) else []

    def positions(self, contents: bytes) -> bytes:
        rows, output = pq.ParquetFile(io.BytesIO(contents)).read(), io.BytesIO()
        paths = pa.array(map(self.moved, rows["file_path"].to_pylist()), pa.string())
        pq.write_table(rows.set_column(0, rows.schema.field(0), paths), output, store_schema=False)
        return output.getvalue()

    def puffin(self, contents: bytes) -> bytes:
        """Only the footer names files, so the blobs keep their offsets."""
        length, flags = struct.unpack("<ii", contents[-12:-4])
        assert flags == 0, "the footer is compressed"
        footer = json.loads(contents[-12 - length : -12])
        for blob in footer["blobs"]:
            blob["properties"]["referenced-data-file"] = self.moved(blob["properties"]["referenced-data-file"])
        text = json.dumps(footer).encode()
        return contents[: -12 - length] + text + struct.pack("<ii", len(text), 0) + PUFFIN

    def metadata(self, metadata: Json) -> Json:
        metadata["location"] = self.new
        for snapshot in metadata.get("snapshots", []):
            self.avro(snapshot["manifest-list"], self.listed_manifest)
            snapshot["manifest-list"] = self.moved(snapshot["manifest-list"])
        for entry in metadata.get("metadata-log", []):
            entry["metadata-file"] = f"{self.new}/metadata/{hadoop_name(Path(entry['metadata-file']))}"
        for entry in metadata.get("statistics", []) + metadata.get("partition-statistics", []):
            entry["statistics-path"] = self.moved(entry["statistics-path"])
        properties = metadata.get("properties", {})
        for name in properties:
            if re.fullmatch(r"write\..*\.path", name):
                properties[name] = self.moved(properties[name])
        return metadata


def hadoop_name(metadata: Path) -> str:
    if metadata.name.startswith("v"):
        return metadata.name
    return f"v{version_of(metadata) + 1}{'.gz' if '.gz.' in metadata.name else ''}.metadata.json"


def relocate(source: Path, folder: Path, location: str | None = None, correct_sizes: bool = False) -> Path:
    """The copy is laid out for a Hadoop catalog. Give `location` if it is to be moved on, to S3 for example."""
    tables.copy(source, folder)
    for stale in [*folder.rglob(".*.crc"), *folder.glob("metadata/version-hint.*")]:
        stale.unlink()
    files = sorted(folder.glob("metadata/*.metadata.json"), key=version_of)
    recorded = parse_metadata(files[-1].read_bytes())["location"]
    relocation = Relocation(folder, recorded, location or str(folder), correct_sizes)
    for file in files:
        text = json.dumps(relocation.metadata(parse_metadata(file.read_bytes()))).encode()
        file.unlink()
        file.with_name(hadoop_name(file)).write_bytes(gzip.compress(text) if ".gz." in file.name else text)
    (folder / "metadata" / "version-hint.text").write_text(str(version_of(Path(hadoop_name(files[-1])))))
    return folder
