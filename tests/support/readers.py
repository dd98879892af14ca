"""Read a table with readers that share no code with Dredger's log or rewrite, into comparable rows."""

import functools
import math
from collections import Counter
from pathlib import Path
from typing import Any

import duckdb
import duckdb_extension_delta
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

Rows = list[dict[str, Any]]


def delta_rs_arrow(
    table: Path | str, version: int | None = None, storage_options: dict[str, str] | None = None, where: str = "true"
) -> pa.Table:
    """Through DataFusion: delta-rs's pyarrow reader refuses or misreads many table features."""
    snapshot = DeltaTable(table, version=version, storage_options=storage_options)
    return pa.table(QueryBuilder().register("t", snapshot).execute(f"select * from t where {where}").read_all())


def delta_rs_rows(
    table: Path | str, version: int | None = None, storage_options: dict[str, str] | None = None, where: str = "true"
) -> Rows:
    return comparable(delta_rs_arrow(table, version, storage_options, where))


def duckdb_with(packages: Path, *extensions: str, **config: Any) -> duckdb.DuckDBPyConnection:
    """The extensions are loaded from their Python packages, so that nothing is downloaded."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, **config})
    for name in extensions:
        (extension,) = (packages / f"duckdb_extension_{name}").rglob("*.duckdb_extension")
        connection.load_extension(str(extension))
    connection.execute("set global TimeZone = 'UTC'")
    return connection


@functools.cache
def duckdb_connection() -> duckdb.DuckDBPyConnection:
    return duckdb_with(Path(duckdb_extension_delta.__file__).parents[1], "delta")


def fingerprint(table: Path) -> object:
    """The number of rows and the sum of their hashes, for tables too large to compare row by row."""
    return duckdb_connection().sql(f"select count(*), sum(hash(t)) from delta_scan('{table}') t").fetchone()


def duckdb_rows(table: Path | str, where: str = "true") -> Rows:
    """For a local folder. Variants come back as JSON text."""
    scan = duckdb_connection().sql(f"select * from delta_scan('{table}') where {where}")
    columns = [
        '"{0}"{1} as "{0}"'.format(name.replace('"', '""'), "::json" if "VARIANT" in str(kind) else "")
        for name, kind in zip(scan.columns, scan.types, strict=True)
    ]
    return comparable(scan.project(", ".join(columns)).to_arrow_table())


def comparable(table: pa.Table) -> Rows:
    """Rows in a canonical order. Dates are days and timestamps microseconds; NaN and -0.0 are strings."""
    columns = {name: _values(table[name].combine_chunks()) for name in table.column_names}
    return sorted((dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)), key=repr)


def _values(array: pa.Array) -> list[Any]:
    kind = array.type
    if pa.types.is_dictionary(kind):
        return _values(array.dictionary_decode())
    if isinstance(kind, pa.BaseExtensionType):
        return _values(array.storage)
    if pa.types.is_timestamp(kind):
        return _values(array.cast(pa.timestamp("us", kind.tz)).cast(pa.int64()))
    if pa.types.is_date32(kind):
        return _values(array.cast(pa.int32()))
    if pa.types.is_floating(kind):
        return [_float(value) for value in array.to_pylist()]
    if not pa.types.is_nested(kind):
        return list(array.to_pylist())
    present = array.is_valid().to_pylist()
    if pa.types.is_struct(kind):
        fields = {field.name: _values(child) for field, child in zip(kind, array.flatten(), strict=True)}
        return [{name: values[i] for name, values in fields.items()} if ok else None for i, ok in enumerate(present)]
    items, offsets = _values(array.values), array.offsets.to_pylist()
    if pa.types.is_map(kind):
        items = [tuple(entry.values()) for entry in items]
    return [items[offsets[i] : offsets[i + 1]] if ok else None for i, ok in enumerate(present)]


def _float(value: float | None) -> float | str | None:
    if value is not None and (math.isnan(value) or repr(value) == "-0.0"):
        return repr(value)
    return value


def assert_same_rows(actual: Rows, expected: Rows) -> None:
    """Compare as multisets, and show a few differences rather than a diff of whole tables."""
    found, wanted = Counter(map(repr, actual)), Counter(map(repr, expected))
    if found != wanted:
        missing, extra = wanted - found, found - wanted
        raise AssertionError(
            f"{missing.total()} rows missing, such as {list(missing)[:3]}; "
            f"{extra.total()} unexpected, such as {list(extra)[:3]}"
        )
