"""Plain compaction of local tables: memory, scans, estimates, and Spark."""

import statistics
import time
from pathlib import Path

from bench import stress
from bench.harness import Bench, dredger, query_seconds
from bench.make_tables import TABLES
from bench.results import Row, Table, against, at_most, mebibytes, megabytes, seconds, within_memory
from bench.tables import fresh_copy, source, warm
from support.cli import Json
from support.log import live_files
from support.spark import Spark, start_spark

PLAIN = "trickle", "wide", "stream", "batch"
LIKE_PRODUCTION = "nested", "deleted", "payload", "partitions"
# Tables that had no part in choosing the speeds of the dry run's estimate.
UNFITTED = [
    "trickle-x10",
    "wide-x10",
    "skewed cells, plain",
    "skewed lists, plain",
    "skewed lists, deletion vector",
    "skewed widths, plain",
]
MEMORY_MIB = 512
FULL_SCAN = "select max(columns(*)) from {table}"


def scans(bench: Bench) -> list[Table]:
    rows = []
    for name in PLAIN:
        (before,) = query_seconds(FULL_SCAN, [source(name)], 1)
        ours, theirs = query_seconds(FULL_SCAN, [bench.ours(name).table, bench.theirs(name).table], bench.repeats * 5)
        times = {"Small files": before, "Dredger's output": ours, "delta-rs's output": theirs}
        rows.append({"Table": name, **{k: seconds(v) for k, v in times.items()}, "Ratio": at_most(ours / theirs, 1)})
    return [rows]


def _estimate_row(bench: Bench, name: str) -> Row:
    is_fitted = name not in UNFITTED
    table = stress.source(stress.CASES[name]) if name in stress.CASES else source(name)
    estimated = dredger("compact", table, "--dry-run")["estimated_seconds"]
    copies = (fresh_copy(warm(table), bench.scratch / "estimate") for _ in range(bench.repeats))
    measured = statistics.median(dredger("compact", copy)["seconds"] for copy in copies)
    return {
        "Table": name,
        "Fitted to it": "yes" if is_fitted else "no",
        "Estimated": seconds(estimated),
        "Measured": seconds(measured),
        "Ratio": against(f"{estimated / measured:.2f}", "0.5 to 2", 0.5 <= estimated / measured <= 2),
    }


def estimates(bench: Bench) -> list[Table]:
    return [[_estimate_row(bench, name) for name in bench.chosen([*TABLES, *LIKE_PRODUCTION, *UNFITTED])]]


def memory(bench: Bench) -> list[Table]:
    limit = "--memory", f"{MEMORY_MIB}MiB"
    rows = []
    for name in [*PLAIN, "trickle-x10", "wide-x10"]:
        kind, _, scale = name.partition("-x")
        ours = bench.ours(name, *limit)
        rows.append(
            {
                "Table": f"{kind}, {scale} times the files" if scale else name,
                "Input": megabytes(ours.median("bytes_removed")),
                "Peak memory": within_memory(ours.peak_bytes, MEMORY_MIB),
                "delta-rs's": "" if scale else mebibytes(bench.theirs(name).peak_bytes),
                "Time": seconds(ours.seconds),
                "Growth in time": at_most(ours.seconds / bench.ours(kind, *limit).seconds, 13, "{:.1f}")
                if scale
                else "",
            }
        )
    return [rows]


def _optimize(spark: Spark, table: Path) -> Json:
    spark.forget()
    started = time.perf_counter()
    spark.sql(f"optimize delta.`{table}`")
    return {"seconds": time.perf_counter() - started, "bytes_added": sum(file["size"] for file in live_files(table))}


def spark(bench: Bench) -> list[Table]:
    def run() -> list[Json]:
        settings = {"spark.databricks.delta.optimize.maxFileSize": str(256 << 20), "spark.driver.memory": "4g"}
        with start_spark(settings) as session:
            version = session.sql("select version() as version")[0]["version"].split()[0]
            # The first table only warms the JVM.
            copies = (fresh_copy(warm(source(name)), bench.scratch / f"spark-{name}") for name in ["sales", *PLAIN])
            return [{**_optimize(session, copy), "version": version} for copy in copies][1:]

    rows = [
        {
            "Table": name,
            f"Spark {theirs['version']}": seconds(theirs["seconds"]),
            "Spark wrote": megabytes(theirs["bytes_added"]),
            "Dredger": seconds(bench.ours(name).seconds),
            "Dredger wrote": megabytes(bench.ours(name).bytes_added),
            "Times faster": f"{theirs['seconds'] / bench.ours(name).seconds:.0f}",
        }
        for name, theirs in zip(PLAIN, bench.baseline("spark", run), strict=True)
    ]
    return [rows]
