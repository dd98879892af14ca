"""The benchmark's tables: generated once, copied for every run, and checked afterwards."""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import duckdb

from bench import make_real_tables, make_tables
from support.log import live_files
from support.paths import TOOLS
from support.readers import duckdb_connection

CACHE = TOOLS / "bench"
# Raise the number when the tables change, so that those made earlier are not used.
TABLES = CACHE / "tables-2"


def cached(name: str, generate: Callable[[Path], object]) -> Path:
    folder = TABLES / name
    if not folder.exists():
        partial = folder.with_name(f"{name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        generate(partial)
        partial.rename(folder)
    return folder


def source(name: str) -> Path:
    """One of make_tables.py's or make_real_tables.py's, such as `wide`, or `wide-x10` for ten times the files."""
    kind, _, scale = name.partition("-x")
    if kind in make_tables.OTHER_WRITERS:
        rows, options = make_tables.OTHER_WRITERS[kind]
        return cached(name, lambda folder: make_tables.write(folder, rows(int(scale or 1)), **options))
    maker = make_real_tables if kind in make_real_tables.TABLES else make_tables
    return cached(name, lambda folder: maker.write(folder, maker.TABLES[kind](int(scale or 1))))


def fresh_copy(table: Path, copy: Path) -> Path:
    """Data files are hard links. The log is copied, since a writer may change `_last_checkpoint` in place."""
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(table, copy, copy_function=os.link, ignore=shutil.ignore_patterns("_delta_log"))
    shutil.copytree(table / "_delta_log", copy / "_delta_log")
    return copy


def warm(table: Path) -> Path:
    """Bring the table into the page cache, so that the first run is like the others."""
    for file in table.rglob("*.parquet"):
        file.read_bytes()
    return table


def scan_fingerprint(connection: duckdb.DuckDBPyConnection, scan: str) -> str:
    """The number of rows and the sum of their hashes."""
    return str(connection.sql(f"select count(*), sum(hash(t)) from {scan} t").fetchone())


def fingerprint(table: Path) -> str:
    return scan_fingerprint(duckdb_connection(), f"delta_scan('{table}')")


def check_rows(table: Path, name: str) -> None:
    check_same_rows(table, source(name))


def saved_fingerprint(original: Path) -> str:
    """`original` is a cached table, so its fingerprint is kept too."""
    saved = original.with_name(f"{original.name}.fingerprint")
    if not saved.exists():
        saved.write_text(json.dumps(fingerprint(original)))
    return str(json.loads(saved.read_text()))


def check_same_rows(table: Path, original: Path) -> None:
    if fingerprint(table) != saved_fingerprint(original):
        raise RuntimeError(f"{table} does not hold the rows of {original.name}")


def row_count(table: Path) -> int:
    """By the log alone, for tables that are too large to scan."""
    files = live_files(table)
    stored = sum(int(json.loads(file["stats"])["numRecords"]) for file in files)
    deleted = sum(int(file["deletionVector"]["cardinality"]) for file in files if file.get("deletionVector"))
    return stored - deleted
