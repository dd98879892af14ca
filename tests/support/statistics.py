"""Check the statistics in `add` actions against the Parquet files that they describe."""

import json
import math
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from support import log
from support.readers import comparable

UNBOUNDED = ("binary", "array", "map", "variant", "void")
# Dredger refuses these as keys of a sort or Z-order.
UNORDERED = ("boolean", *UNBOUNDED)
OPTIONAL_NULL_COUNT = ("array", "map", "void")
STRING_PREFIX = 32
# Years 1 to 9999: readers disagree on how to spell the others, so their bounds may be left out.
FIRST_DAY, LAST_DAY = -719_162, 2_932_896
MICROS_PER_DAY = 86_400_000_000
LAST_MILLISECOND = (LAST_DAY + 1) * MICROS_PER_DAY - 1000


class Leaf(NamedTuple):
    path: tuple[str, ...]
    physical: tuple[str, ...]
    kind: str

    @property
    def quoted(self) -> str:
        return ".".join("`" + name.replace("`", "``") + "`" for name in self.path)


def _leaves(fields: list[log.Action], parent: Leaf | None = None) -> Iterator[Leaf]:
    for field in fields:
        kind = field["type"] if isinstance(field["type"], str) else field["type"]["type"]
        physical: str = field.get("metadata", {}).get("delta.columnMapping.physicalName", field["name"])
        leaf = Leaf((field["name"],), (physical,), kind)
        if parent:
            leaf = Leaf(parent.path + leaf.path, (*parent.physical, physical), kind)
        yield from _leaves(field["type"]["fields"], leaf) if kind == "struct" else [leaf]


def _stored_columns(metadata: log.Action) -> list[Leaf]:
    fields = json.loads(metadata["schemaString"])["fields"]
    return list(_leaves([field for field in fields if field["name"] not in metadata["partitionColumns"]]))


def indexed_columns(table: Path) -> list[Leaf]:
    """The columns on which the table asks for statistics."""
    metadata = log.metadata(table)
    leaves = _stored_columns(metadata)
    properties = metadata.get("configuration") or {}
    if listed := properties.get("delta.dataSkippingStatsColumns"):
        names = [name.strip().replace("`", "").lower().split(".") for name in listed.split(",")]
        return [leaf for leaf in leaves if any([p.lower() for p in leaf.path[: len(n)]] == n for n in names)]
    count = int(properties.get("delta.dataSkippingNumIndexedCols", 32))
    return leaves if count < 0 else leaves[:count]


def _flatten(values: dict[str, Any], parent: tuple[str, ...] = ()) -> dict[tuple[str, ...], Any]:
    flat: dict[tuple[str, ...], Any] = {}
    for name, value in values.items():
        flat |= _flatten(value, (*parent, name)) if isinstance(value, dict) else {(*parent, name): value}
    return flat


def bounded_columns(file: log.Action) -> set[tuple[str, ...]]:
    """The physical paths of the columns that have both bounds in this `add`."""
    stats = json.loads(file["stats"]) if file.get("stats") else file.get("stats_parsed") or {}
    lows = _flatten(stats.get("minValues") or {})
    highs = _flatten(stats.get("maxValues") or {})
    return {path for path, low in lows.items() if low is not None and highs.get(path) is not None}


def _inherited_columns(table: Path) -> list[Leaf]:
    """The columns to which other writers gave bounds, whether or not the table asks for them."""
    theirs = [file for file in log.of_kind(log.history(table), "add") if "dredger-" not in file["path"]]
    bounded = {path for file in theirs for path in bounded_columns(file)}
    return [leaf for leaf in _stored_columns(log.metadata(table)) if leaf.physical in bounded]


def _column(data: pa.Table, path: tuple[str, ...]) -> pa.Array:
    array = data[path[0]].combine_chunks()
    for name in path[1:]:
        array = array.flatten()[array.type.get_field_index(name)]
    return array


def _parse(bound: Any, kind: str) -> Any:
    if kind == "date":
        return int(np.datetime64(bound, "D").astype(np.int64))
    if kind.startswith("timestamp"):
        return int(np.datetime64(bound.removesuffix("Z"), "us").astype(np.int64))
    if kind in ("float", "double"):
        return float(np.float32(float(bound))) if kind == "float" else float(bound)
    return bound


def _may_omit(values: list[Any], kind: str) -> bool:
    if kind in ("float", "double"):
        return any(map(math.isnan, values))
    if kind == "date" or kind.startswith("timestamp"):
        unit = 1 if kind == "date" else MICROS_PER_DAY
        return not all(FIRST_DAY <= value // unit <= LAST_DAY for value in values)
    return kind == "string" and len(max(values)) > STRING_PREFIX


def _check_bounds(array: pa.Array, kind: str, low: Any, high: Any) -> None:
    values = [row["value"] for row in comparable(pa.table({"value": array.drop_null()}))]
    if not values:
        assert low is None and high is None, "bounds on nothing but nulls"
        return
    if kind in ("float", "double"):
        values = [float(value) for value in values]
        # Spark sorts NaN above everything.
        assert high is None or not any(map(math.isnan, values)), "a maximum below NaN"
    assert (low is not None and high is not None) or _may_omit(values, kind), "a bound is missing"
    ordered = [value for value in values if value == value]
    for bound, pick in ((low, min), (high, max)):
        if bound is None:
            continue
        stated, actual = _parse(bound, kind), pick(ordered)
        if kind.startswith("timestamp") and pick is max and stated == LAST_MILLISECOND:
            # There is no later millisecond to round up to. Readers allow for maxima that were cut to one.
            actual = min(actual, stated) if actual - stated < 1000 else actual
        assert pick(stated, actual) == stated, f"{bound!r} excludes {actual!r}"
        if kind == "string":
            assert stated[: STRING_PREFIX - 1] == actual[: STRING_PREFIX - 1], f"{bound!r} is far from {actual!r}"
        elif stated != actual:
            assert abs(stated - actual) <= (999 if kind.startswith("timestamp") else 0), f"{bound} is not {actual}"


def _nan_takes_every_bound(table: Path, data: pa.Table, leaves: list[Leaf]) -> bool:
    """delta-rs 0.25 skips a file that has bounds on other columns only, so a table that it can open gets none."""
    protocol = log.protocol(table)
    if protocol["minReaderVersion"] == 2 or set(protocol.get("readerFeatures") or []) - {"timestampNtz"}:
        return False
    floats = (_column(data, leaf.physical) for leaf in leaves if leaf.kind in ("float", "double"))
    return any(array.is_nan().true_count for array in floats)


def assert_true_statistics(table: Path, files: Iterable[log.Action]) -> None:
    """True, tight, present on the columns that the table asks for, and on no other unless it had bounds before."""
    indexed, checked = indexed_columns(table), 0
    inherited = [leaf for leaf in _inherited_columns(table) if leaf not in indexed]
    for file in files:
        path = log.data_path(table, file)
        data, stats = pq.ParquetFile(path).read(), json.loads(file["stats"], parse_float=Decimal)
        assert (file["size"], stats["numRecords"]) == (path.stat().st_size, data.num_rows)
        lows, highs, nulls = (_flatten(stats.get(key, {})) for key in ("minValues", "maxValues", "nullCount"))
        stated = {*lows, *highs, *nulls}
        leaves = indexed + [leaf for leaf in inherited if leaf.physical in stated]
        assert stated <= {leaf.physical for leaf in leaves}
        is_bare = _nan_takes_every_bound(table, data, leaves)
        for name, physical, kind in leaves:
            try:
                if kind != "void" and (physical in nulls or kind not in OPTIONAL_NULL_COUNT):
                    assert nulls.get(physical) == _column(data, physical).null_count, "wrong nullCount"
                if kind in UNBOUNDED:
                    assert physical not in lows and physical not in highs, "bounds on an unordered type"
                elif is_bare:
                    assert physical not in lows and physical not in highs, "bounds beside a NaN"
                else:
                    _check_bounds(_column(data, physical), kind, lows.get(physical), highs.get(physical))
            except AssertionError as error:
                raise AssertionError(f"{kind} column {name} of {path}: {error}") from None
        checked += 1
    assert checked, "no file to check"
