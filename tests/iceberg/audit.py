"""Hold what Dredger wrote to Iceberg's specification. Readers trust these numbers, and rarely check them."""

import itertools
import math
import re
import struct
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.transforms import parse_transform
from pyiceberg.types import IcebergType

from iceberg.state import ADDED, DATA, DELETED, EXISTING, GZIP, State, by_id, plain
from support.cli import Json

LINEAGE = {2147483540: "_row_id", 2147483539: "_last_updated_sequence_number"}
LONGEST_FULL_BOUND = 155
FLOATS = ("float", "double")
PACKED = {"boolean": "<?", "int": "<i", "date": "<i", "float": "<f", "double": "<d"}
# These survive any maintenance as they are.
UNCHANGED = (
    *("format-version", "table-uuid", "location", "schemas", "current-schema-id", "last-column-id"),
    *("partition-specs", "default-spec-id", "sort-orders", "default-sort-order-id", "properties"),
)


def leaves(kind: Json, prefix: str = "") -> Iterator[tuple[int, str, str]]:
    """The id, name and type of each column that can have metrics."""
    for field in kind["fields"]:
        if isinstance(field["type"], str):
            if field["type"] != "variant":
                yield field["id"], prefix + field["name"], field["type"]
        elif field["type"]["type"] == "struct":
            yield from leaves(field["type"], f"{prefix}{field['name']}.")


def field_ids(kind: Any) -> set[int]:
    """At every depth."""
    if isinstance(kind, str):
        return set()
    if kind["type"] == "struct":
        return {found for field in kind["fields"] for found in {field["id"], *field_ids(field["type"])}}
    parts = ["element"] if kind["type"] == "list" else ["key", "value"]
    return {found for part in parts for found in {kind[f"{part}-id"], *field_ids(kind[part])}}


def id_of(field: pa.Field) -> int:
    return int((field.metadata or {}).get(b"PARQUET:field_id", -1))


def columns_by_id(file: pq.ParquetFile) -> dict[int, list[Any]]:
    """Values as Iceberg orders them: dates and times are numbers, decimals unscaled, and strings bytes."""
    found: dict[int, list[Any]] = {}

    def visit(field: pa.Field, array: pa.Array) -> None:
        array = array.storage if isinstance(array.type, pa.BaseExtensionType) else array
        kind = array.type
        if pa.types.is_struct(kind):
            for child, values in zip(kind, array.flatten(), strict=True):
                visit(child, values)
        elif pa.types.is_decimal(kind):
            found[id_of(field)] = [None if value is None else unscaled(value) for value in array.to_pylist()]
        elif pa.types.is_temporal(kind):
            found[id_of(field)] = array.view(pa.int32() if kind.bit_width == 32 else pa.int64()).to_pylist()
        elif not pa.types.is_nested(kind):
            found[id_of(field)] = [value.encode() if isinstance(value, str) else value for value in array.to_pylist()]

    table = file.read(use_threads=False)
    for field, column in zip(file.schema_arrow, table.columns, strict=True):
        visit(field, column.combine_chunks())
    return found


def unscaled(value: Decimal) -> int:
    return int(f"{value:f}".replace(".", ""))


def decode(kind: str, bound: bytes) -> Any:
    if kind.startswith("decimal"):
        return int.from_bytes(bound, "big", signed=True)
    if kind in PACKED or kind == "long" or kind.startswith("time"):
        return struct.unpack(PACKED.get(kind, "<q"), bound)[0]
    if kind == "string":
        bound.decode()
    return bound


def is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def ordered(value: Any) -> Any:
    """A key that puts -0 before +0, and NaN last."""
    if not isinstance(value, float):
        return value
    return (math.inf, 2) if is_nan(value) else (value, math.copysign(1, value))


def metrics_mode(state: State, name: str) -> str:
    default = state.properties.get("write.metadata.metrics.default", "truncate(16)")
    return state.properties.get(f"write.metadata.metrics.column.{name}", default)


def assert_true_metrics(file: Json, column: int, name: str, kind: str, values: list[Any], mode: str) -> None:
    names = ("value_counts", "null_value_counts", "nan_value_counts", "lower_bounds", "upper_bounds")
    count, nulls, nans, lower, upper = (by_id(file.get(metric)).get(column) for metric in names)
    about = f"{name} ({kind}, {mode}) of {file['file_path']}"
    if mode == "none":
        assert (count, nulls, nans, lower, upper) == (None,) * 5, about
        return
    assert (count, nulls) == (len(values), values.count(None)), about
    assert nans in (None, sum(map(is_nan, values))), about
    present = [value for value in values if value is not None and not is_nan(value)]
    # Readers disagree on the order of UUIDs.
    if mode == "counts" or kind == "uuid" or not present:
        assert (lower, upper) == (None, None), about
        return
    if lower is None and upper is None and any(map(is_nan, values)):
        return
    least, most = min(present, key=ordered), max(present, key=ordered)
    if mode == "full" and any(isinstance(value, bytes) and len(value) > LONGEST_FULL_BOUND for value in (least, most)):
        assert (lower, upper) == (None, None), about
        return
    assert lower is not None, about
    lower, upper = decode(kind, lower), None if upper is None else decode(kind, upper)
    assert ordered(lower) <= ordered(least), about
    assert upper is None or ordered(upper) >= ordered(most), about

    def length(value: bytes) -> int:
        return len(value.decode() if kind == "string" else value)

    limit = int(mode[9:-1]) if mode.startswith("truncate") and kind in ("string", "binary") else math.inf
    for bound, value in ((lower, least), (upper, most)):
        if limit == math.inf or length(value) <= limit:
            # Spark answers MIN and MAX from the bounds alone.
            assert bound == value, about
        elif bound is None:
            assert value.startswith("\U0010ffff".encode() * int(limit) if kind == "string" else b"\xff" * int(limit))
        else:
            assert length(bound) <= limit, about


def assert_follows_its_order(state: State, file: Json, columns: dict[int, list[Any]]) -> None:
    (order,) = (order for order in state.metadata["sort-orders"] if order["order-id"] == file["sort_order_id"])
    kinds = {column: kind for column, _, kind in leaves(state.schema)}

    def keys(field: Json) -> list[Any]:
        values, kind = columns[field["source-id"]], kinds[field["source-id"]]
        if field["transform"] == "identity":
            return values
        transform = parse_transform(field["transform"]).transform(IcebergType.model_validate(kind))
        # A transform of a decimal looks only at its unscaled value.
        typed = Decimal if kind.startswith("decimal") else bytes.decode if kind == "string" else lambda value: value
        return [None if value is None else transform(typed(value)) for value in values]

    def compare(first: tuple[Any, ...], second: tuple[Any, ...]) -> int:
        for field, a, b in zip(order["fields"], first, second, strict=True):
            if (a is None) != (b is None):
                return -1 if (a is None) == (field["null-order"] == "nulls-first") else 1
            if ordered(a) != ordered(b):
                return -1 if (ordered(a) < ordered(b)) == (field["direction"] == "asc") else 1
        return 0

    for pair in itertools.pairwise(zip(*map(keys, order["fields"]), strict=True)):
        assert compare(*pair) <= 0, f"{file['file_path']} claims {order}, but has {pair}"


def assert_true_data_file(state: State, file: Json) -> None:
    path = file["file_path"]
    assert plain(path).startswith(plain(state.properties.get("write.data.path", f"{state.location}/data")) + "/")
    assert file["file_size_in_bytes"] == len(state.storage.read(path)), path
    parquet = state.storage.parquet(path)
    assert file["record_count"] == parquet.metadata.num_rows > 0, path
    offsets = file.get("split_offsets") or []
    assert offsets == sorted(set(offsets)) and all(4 <= at < file["file_size_in_bytes"] for at in offsets), path
    stored = {int(found) for found in re.findall(r"field_id=(\d+)", str(parquet.schema))}
    assert stored - set(LINEAGE) == field_ids(state.schema), f"the field ids of {path}"
    assert "INT96" not in {column.physical_type for column in parquet.schema}, path
    groups = (parquet.metadata.row_group(at) for at in range(parquet.num_row_groups))
    encodings = {name for group in groups for at in range(group.num_columns) for name in group.column(at).encodings}
    assert encodings <= {"PLAIN", "RLE", "RLE_DICTIONARY"}, f"older readers would fail on {path}"
    if codec := state.properties.get("write.parquet.compression-codec"):
        group = parquet.metadata.row_group(0)
        assert {group.column(i).compression for i in range(group.num_columns)} == {codec.upper()}, path
    columns = columns_by_id(parquet)
    for column, name, kind in leaves(state.schema):
        assert_true_metrics(file, column, name, kind, columns[column], metrics_mode(state, name))
    for column, name in LINEAGE.items():
        if column in by_id(file.get("lower_bounds")):
            assert_true_metrics(file, column, name, "long", columns[column], "full")
    if file.get("sort_order_id"):
        assert_follows_its_order(state, file, columns)


def assert_true_partition_summaries(manifest: Json, entries: list[Json]) -> None:
    """Partition values come as Avro stores them, so the width of a bound stands in for its type."""
    rows = [list(entry["data_file"]["partition"].values()) for entry in entries if entry["status"] != DELETED]
    for position, summary in enumerate(manifest["partitions"] or []):
        about, values = f"{summary} of {manifest['manifest_path']}", [row[position] for row in rows]
        assert summary["contains_null"] or None not in values, about
        assert summary.get("contains_nan") is not False or not any(map(is_nan, values)), about
        for value in (value for value in values if value is not None and not is_nan(value)):
            bounds = summary["lower_bound"], summary["upper_bound"]
            assert None not in bounds, about
            if isinstance(value, float):
                lower, upper = (decode(FLOATS[len(bound) == 8], bound) for bound in bounds)
            elif isinstance(value, int):
                lower, upper = (int.from_bytes(bound, "little", signed=True) for bound in bounds)
            elif isinstance(value, str):
                lower, upper = (bound.decode() for bound in bounds)
            else:
                # Decimals and UUIDs have orders of their own. Filtered queries judge those.
                continue
            assert ordered(lower) <= ordered(value) <= ordered(upper), about


def assert_true_manifest(state: State, manifest: Json, entries: list[Json]) -> None:
    path = manifest["manifest_path"]
    assert manifest["manifest_length"] == len(state.storage.read(path)), path
    for status, word in ((ADDED, "added"), (EXISTING, "existing"), (DELETED, "deleted")):
        rows = [entry["data_file"]["record_count"] for entry in entries if entry["status"] == status]
        files = manifest.get(f"{word}_files_count", manifest.get(f"{word}_data_files_count"))
        assert (files, manifest[f"{word}_rows_count"]) == (len(rows), sum(rows)), f"{word} in {path}"
    assert_true_partition_summaries(manifest, entries)
    if state.version == 1:
        return
    assert {entry["data_file"]["content"] == DATA for entry in entries} <= {manifest["content"] == DATA}, path
    assert all(entry["status"] == ADDED or entry["sequence_number"] is not None for entry in entries), path
    live = [entry["sequence_number"] for entry in entries if entry["status"] != DELETED]
    if live:
        assert manifest["min_sequence_number"] == min(manifest["sequence_number"] if n is None else n for n in live)


def false_totals(state: State) -> dict[str, str]:
    files = [*state.data.values(), *state.deletes]
    totals = {
        "total-data-files": len(state.data),
        "total-delete-files": len(state.deletes),
        "total-records": sum(file["record_count"] for file in state.data.values()),
        "total-position-deletes": sum(file["record_count"] for file in state.deletes if file["content"] == 1),
        "total-equality-deletes": sum(file["record_count"] for file in state.deletes if file["content"] == 2),
        "total-files-size": sum(file.get("content_size_in_bytes") or file["file_size_in_bytes"] for file in files),
    }
    stated = state.snapshot.get("summary", {})
    return {name: f"{stated[name]}, not {true}" for name, true in totals.items() if int(stated.get(name, true)) != true}


def assert_exact(state: State) -> None:
    """The current snapshot's totals, and its list's counts and lengths, are true: also of manifests that it kept."""
    assert not false_totals(state)
    for manifest, entries in state.entries:
        assert_true_manifest(state, manifest, entries)


def assert_sound(before: State, after: State) -> None:
    """Check all that Dredger added between the two. Nobody else may have committed meanwhile."""
    for key in UNCHANGED:
        assert key not in before.metadata or after.metadata[key] == before.metadata[key], key
    for name, ref in before.refs.items():
        moved = {"snapshot-id": after.snapshot["snapshot-id"]} if name == "main" else {}
        assert after.refs.get(name) == {**ref, **moved}, name
    if after.path != before.path and after.properties.get("write.metadata.compression-codec") == "gzip":
        assert after.path.endswith(".gz.metadata.json") and after.storage.read(after.path).startswith(GZIP)
    ours = [snapshot for key, snapshot in after.snapshots.items() if key not in before.snapshots]
    assert all(snapshot["summary"]["operation"] == "replace" for snapshot in ours)
    if not ours:
        return
    assert not false_totals(after)
    if after.version == 3:
        assert after.snapshot["first-row-id"] >= before.metadata["next-row-id"]
        assert after.metadata["next-row-id"] == after.snapshot["first-row-id"] + after.snapshot["added-rows"]
        assert all(each["first_row_id"] is not None for each in after.manifests if each["content"] == DATA)
    theirs = {manifest["manifest_path"] for manifest in before.manifests}
    for manifest, entries in after.entries:
        if manifest["manifest_path"] not in theirs:
            folder = after.properties.get("write.metadata.path", f"{after.location}/metadata")
            assert plain(manifest["manifest_path"]).startswith(plain(folder))
            assert_true_manifest(after, manifest, entries)
    for path, file in after.data.items():
        if path not in before.data:
            assert_true_data_file(after, file)
            assert file["sequence"] >= before.snapshot.get("sequence-number", 0), path
            assert after.version == 1 or file["sequence"] < file["file_sequence"], path
    earlier = {identity(file): essentials(file) for file in [*before.data.values(), *before.deletes]}
    for file in [*after.data.values(), *after.deletes]:
        assert essentials(file) == earlier.get(identity(file), essentials(file)), "a kept entry changed"


def identity(file: Json) -> tuple[str, int | None]:
    return file["file_path"], file.get("content_offset")


def essentials(file: Json) -> Json:
    """What an entry must keep when its manifest is rewritten."""
    counts = ("value_counts", "null_value_counts", "nan_value_counts", "lower_bounds", "upper_bounds")
    others = ("sequence", "file_sequence", "spec_id", "record_count", "equality_ids", "referenced_data_file")
    return {
        "partition": repr(list(file["partition"].values())),
        **{name: by_id(file.get(name)) for name in counts},
        **{name: file.get(name) for name in others},
    }


def assert_only_needed_files_remain(state: State, once_needed: set[str]) -> None:
    needed, stored = state.reachable(), state.stored()
    assert not needed - stored, "vacuum deleted files that a snapshot needs"
    assert not (once_needed - needed) & stored, "vacuum left files that only expired snapshots reached"
    logged = {entry["snapshot-id"] for entry in state.metadata.get("snapshot-log", [])}
    assert logged <= set(state.snapshots)
