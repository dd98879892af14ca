"""Iceberg tables: beside the same rows as Delta, beside Spark's `rewrite_data_files`, and with a million files.

The cases are `delta TABLE`, `spark TABLE`, `million plan` and `million vacuum`, so `--only` can pick a part or a table.
iceberg_tables.py says how the tables are made. It needs PyIceberg, so it is imported only once that is installed.
"""

import functools
import json
import os
import shutil
import time
import zlib
from pathlib import Path

import duckdb

from bench.big_log import DEAD_FILES_PER_PARTITION, FILES_PER_PARTITION
from bench.harness import Bench, Runs, dredger
from bench.lake import start_full_speed_spark
from bench.local import MEMORY_MIB
from bench.results import Row, Table, at_least, at_most, mebibytes, megabytes, seconds, within_memory
from bench.scale import PARTITIONS, expect
from bench.tables import (
    CACHE,
    TABLES,
    cached,
    check_rows,
    fresh_copy,
    saved_fingerprint,
    scan_fingerprint,
    source,
    warm,
)
from support.cli import Json
from support.iceberg_spark import IcebergSpark
from support.iceberg_tools import make_importable, site_packages
from support.readers import duckdb_with

NAMES = "trickle", "stream", "nested"
TIMES_DELTA, TIMES_FASTER_THAN_SPARK = 1.1, 10
TARGET_BYTES = 256 << 20
OUTPUT = "--target-size", f"{TARGET_BYTES >> 20}MiB", "--compression", "zstd"
HADOOP = "--catalog", "hadoop"
# Iceberg records absolute paths, so every copy of a table is made at the same place.
WAREHOUSE = CACHE / "warehouse"
# In the names of cached tables, which are of no use once the cache has moved.
PLACE = f"{zlib.crc32(bytes(CACHE)):08x}"


def _fresh_metadata(original: Path, table: Path) -> None:
    """Hard links, but for the hint, which a writer may change in place. Reading them fills the page cache."""
    shutil.rmtree(table / "metadata", ignore_errors=True)
    shutil.copytree(original, table / "metadata", copy_function=os.link, ignore=shutil.ignore_patterns("*.text"))
    shutil.copy(original / "version-hint.text", table / "metadata")
    for file in original.iterdir():
        file.read_bytes()


def _fresh_table(name: str) -> Path:
    from bench.iceberg_tables import write_like

    table = WAREHOUSE / "db" / name
    original = cached(f"iceberg-{name}-{PLACE}", lambda folder: write_like(folder, table, source(name)))
    shutil.rmtree(table, ignore_errors=True)
    shutil.copytree(warm(original / "data"), table / "data", copy_function=os.link)
    _fresh_metadata(original / "metadata", table)
    return table


def _latest(table: Path) -> Path:
    return max(table.glob("metadata/v*.metadata.json"), key=lambda file: int(file.name[1:].partition(".")[0]))


def _snapshots(table: Path) -> list[Json]:
    return list(json.loads(_latest(table).read_text())["snapshots"])


@functools.cache
def _duckdb() -> duckdb.DuckDBPyConnection:
    return duckdb_with(site_packages("iceberg"), "avro", "iceberg")


def _check_rows(table: Path, name: str) -> None:
    """Against the Delta table, which checks the Iceberg table's making too."""
    found = scan_fingerprint(_duckdb(), f"iceberg_scan('{_latest(table)}')")
    expect(f"the rows of {table}", found, saved_fingerprint(source(name)))


def _file_count(name: str) -> int:
    return len(list(source(name).glob("*.parquet")))


def _compact(name: str, table: Path, *flags: str) -> Json:
    report = dredger("compact", table, *OUTPUT, *flags)
    expect(f"compacting {table}", (report["outcome"], report["files_removed"]), ("committed", _file_count(name)))
    return report


def _take_turns(bench: Bench, name: str) -> tuple[Runs, Runs]:
    """Dredger's runs on the table as Iceberg, and as Delta."""
    as_iceberg, as_delta = [], []
    for _ in range(bench.repeats):
        table = _fresh_table(name)
        # So that neither run shares the machine with the writing out of a table that was just made.
        os.sync()
        as_iceberg.append(_compact(name, table, *HADOOP))
        delta = fresh_copy(warm(source(name)), bench.scratch / f"beside-iceberg-{name}")
        os.sync()
        as_delta.append(_compact(name, delta))
    _check_rows(table, name)
    check_rows(delta, name)
    return Runs(as_iceberg, table), Runs(as_delta, delta)


def _delta_row(name: str, ours: Runs, delta: Runs) -> Row:
    return {
        "Table": name,
        "As Iceberg": seconds(ours.seconds),
        "As Delta": seconds(delta.seconds),
        "Ratio": at_most(ours.seconds / delta.seconds, TIMES_DELTA),
        "Written as Iceberg": megabytes(ours.bytes_added),
        "Written as Delta": megabytes(delta.bytes_added),
        "Memory as Iceberg": mebibytes(ours.peak_bytes),
        "Memory as Delta": mebibytes(delta.peak_bytes),
    }


def _rewrite(spark: IcebergSpark, name: str) -> Json:
    table, options = _fresh_table(name), f"map('target-file-size-bytes', '{TARGET_BYTES}')"
    started = time.perf_counter()
    (result,) = spark.sql(f"call bench.system.rewrite_data_files(table => 'db.{name}', options => {options})")
    elapsed = time.perf_counter() - started
    expect(f"files of {name} that Spark rewrote", result["rewritten_data_files_count"], _file_count(name))
    _check_rows(table, name)
    return {"seconds": elapsed, "bytes_added": int(_snapshots(table)[-1]["summary"]["added-files-size"])}


def _spark_rows(bench: Bench, ours: dict[str, Runs]) -> Table:
    """Spark rewrites each table once, in a session that has already rewritten `sales`."""

    def run() -> list[Json]:
        with start_full_speed_spark("bench", {"type": "hadoop", "warehouse": str(WAREHOUSE)}) as spark:
            version = spark.sql("select version() as version")[0]["version"].split()[0]
            return [{**_rewrite(spark, name), "version": version} for name in ["sales", *ours]][1:]

    return [
        {
            "Table": name,
            f"Spark {theirs['version']}": seconds(theirs["seconds"]),
            "Spark wrote": megabytes(theirs["bytes_added"]),
            "Dredger": seconds(runs.seconds),
            "Dredger wrote": megabytes(runs.bytes_added),
            "Times faster": at_least(theirs["seconds"] / runs.seconds, TIMES_FASTER_THAN_SPARK, "{:.1f}"),
        }
        for (name, runs), theirs in zip(
            ours.items(), bench.baseline("-".join(["iceberg-spark", *ours]), run), strict=True
        )
    ]


def _fresh_big_table(partitions: int) -> Path:
    """It is too large to copy, so it is used where it is cached, and what a vacuum changes is put back."""
    from bench.iceberg_tables import dead_files, touch_old, write_big

    name = f"iceberg-big-{partitions}-{PLACE}"
    table = TABLES / name / "table"

    def generate(folder: Path) -> None:
        write_big(folder / "table", table, partitions)
        (folder / "table" / "metadata").rename(folder / "metadata")

    _fresh_metadata(cached(name, generate) / "metadata", table)
    for _, dead in dead_files(partitions):
        touch_old(table / "data" / dead)
    os.sync()
    return table


def _vacuum(table: Path, partitions: int) -> Json:
    from bench.iceberg_tables import dead_files

    *older, head = _snapshots(table)
    report = dredger("vacuum", table, *HADOOP)
    expect("the vacuum's outcome and warnings", (report["outcome"], report.get("warnings", [])), ("done", []))
    expect("snapshots expired", report["snapshots_expired"], len(older))
    expect("snapshots left", [each["snapshot-id"] for each in _snapshots(table)], [head["snapshot-id"]])
    expect("dead files left", sum((table / "data" / name).exists() for _, name in dead_files(partitions)), 0)
    live = partitions * FILES_PER_PARTITION
    expect("data files left", sum(len(files) for _, _, files in os.walk(table / "data")), live)
    query = f"select count(*) from iceberg_metadata('{_latest(table)}') where status != 'DELETED'"
    expect("live files that DuckDB finds", _duckdb().sql(query).fetchone(), (live,))
    return report


def _big_rows(bench: Bench, tasks: list[str]) -> Table:
    """Each figure is from one run."""
    partitions = round(PARTITIONS[-1] * bench.size)
    table, live = _fresh_big_table(partitions), partitions * FILES_PER_PARTITION
    reports = {}
    if "plan" in tasks:
        plan = dredger("compact", table, *HADOOP, "--dry-run", "--memory", f"{MEMORY_MIB}MiB")
        expect("files planned", plan["files_removed"], live)
        reports[f"Plan all {partitions:,} partitions"] = plan
    if "vacuum" in tasks:
        vacuum, dead = _vacuum(table, partitions), partitions * DEAD_FILES_PER_PARTITION
        reports[f"Expire {vacuum['snapshots_expired']} snapshots and delete {dead:,} data files"] = vacuum
    return [
        {
            f"{live:,} files, one run": task,
            "Time": seconds(report["seconds"]),
            "Peak memory": within_memory(report["peak_bytes"], MEMORY_MIB),
        }
        for task, report in reports.items()
    ]


def iceberg(bench: Bench) -> list[Table]:
    parts = {"delta": NAMES, "spark": NAMES, "million": ("plan", "vacuum")}
    chosen = bench.chosen(f"{part} {case}" for part, cases in parts.items() for case in cases)
    delta, spark, big = ([case for case in cases if f"{part} {case}" in chosen] for part, cases in parts.items())
    make_importable()
    tables = []
    try:
        runs = {name: _take_turns(bench, name) for name in NAMES if name in delta + spark}
        if delta:
            tables.append([_delta_row(name, *runs[name]) for name in delta])
        if spark:
            tables.append(_spark_rows(bench, {name: runs[name][0] for name in spark}))
    finally:
        shutil.rmtree(WAREHOUSE, ignore_errors=True)
    if big:
        tables.append(_big_rows(bench, big))
    return tables
