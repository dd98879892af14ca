"""Z-order and the open V-Order: what they skip, keep, cost and save."""

import json
import statistics
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from bench import delta_rs
from bench.harness import Bench, dredger, query_seconds
from bench.local import MEMORY_MIB
from bench.results import MIB, Table, at_least, at_most, mebibytes, megabytes, seconds, within_memory
from bench.tables import fresh_copy, source
from support.cli import Json
from support.log import append_commit, live_files, now_millis

SKEWED_FLAGS = "--zorder", "a,b", "--target-size", "1MiB"
COMMITS, COMMITS_PER_RUN, ROWS_PER_COMMIT = 1200, 30, 250
VORDER_RATIOS = {"trickle": 0.92, "stream": 0.88, "sales": 0.35}
QUERIES = {
    "trickle": "select country, count(*), avg(latency_ms) from {table} where kind = 'buy' group by all",
    "stream": "select l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice * (1 - l_discount)) "
    "from {table} where l_shipdate <= '1998-09-02' group by all",
    "sales": "select city, sum(price * units) from {table} where item < 100 group by all",
}

Optimizer = Callable[[Path], Json]


def _share_read(table: Path, column: str) -> float:
    """The share of bytes that the log's statistics cannot rule out, averaged over the keys of 1,000 rows."""
    keys = pq.read_table(min(source("skewed").glob("*.parquet")))[column][:1000].to_pylist()
    files = [(file["size"], json.loads(file["stats"])) for file in live_files(table)]
    spans = [(size, stats["minValues"][column], stats["maxValues"][column]) for size, stats in files]
    needed = statistics.mean(sum(size for size, low, high in spans if low <= key <= high) for key in keys)
    return float(needed / sum(size for size, _ in files))


def _append_skewed_rows(table: Path, seed: int, rows: int) -> int:
    """Without a Delta library, which would take longer than the runs being measured. Returns the file's size."""
    rng, path = np.random.default_rng(seed), table / f"append-{seed}.parquet"
    keys = {"a": rng.lognormal(8, 2, rows).astype("int64"), "b": rng.integers(0, 10**6, rows)}
    pq.write_table(pa.table({**keys, "pad": rng.random(rows)}), path, store_schema=False)
    size = path.stat().st_size
    file = {"path": path.name, "size": size, "partitionValues": {}, "modificationTime": now_millis()}
    append_commit(table, [{"add": {**file, "dataChange": True}}])
    return size


def _share_kept(bench: Bench, clustered: Path, optimize: Optimizer) -> float:
    table = fresh_copy(clustered, bench.scratch / "second-run")
    before = {file["path"] for file in live_files(table)}
    _append_skewed_rows(table, seed=0, rows=10_000)
    optimize(table)
    return len(before & {file["path"] for file in live_files(table)}) / len(before)


def _rewritten_per_byte(table: Path, optimize: Optimizer) -> float:
    DeltaTable.create(table, pa.schema({"a": pa.int64(), "b": pa.int64(), "pad": pa.float64()}))
    ingested = rewritten = 0
    for commit in range(1, COMMITS + 1):
        ingested += _append_skewed_rows(table, commit, ROWS_PER_COMMIT)
        if commit % COMMITS_PER_RUN == 0:
            rewritten += optimize(table)["bytes_removed"]
    if rewritten < ingested / 2:
        raise RuntimeError(f"most of {table} was never clustered")
    return rewritten / ingested


def zorder(bench: Bench) -> list[Table]:
    ours, theirs = bench.ours("skewed", *SKEWED_FLAGS), bench.theirs("skewed", zorder="a,b", target_size=MIB)

    def their_reruns() -> list[Json]:
        kept = _share_kept(bench, theirs.table, lambda table: delta_rs.optimize(table, MIB, "a,b"))
        steady = _rewritten_per_byte(bench.scratch / "their-stream", lambda t: delta_rs.optimize(t, zorder="a,b"))
        return [{"kept": kept, "steady": steady}]

    (their,) = bench.baseline(f"delta-rs-{version('deltalake')}-reruns", their_reruns)
    kept = _share_kept(bench, ours.table, lambda table: dredger("compact", table, *SKEWED_FLAGS))
    steady = _rewritten_per_byte(
        bench.scratch / "our-stream", lambda t: dredger("compact", t, "--auto", "--zorder=a,b")
    )
    columns = "l_partkey,l_shipdate"
    large, their_large = bench.race("stream", "--zorder", columns, "--memory", f"{MEMORY_MIB}MiB", zorder=columns)
    rows = [
        *(
            (
                f"skewed: bytes that a point query on `{key}` needs",
                at_most(_share_read(ours.table, key), 0.3, "{:.0%}"),
                f"{_share_read(theirs.table, key):.0%}",
            )
            for key in "ab"
        ),
        ("skewed: clustered files kept after an append", at_least(kept, 0.9, "{:.0%}"), f"{their['kept']:.0%}"),
        ("Steady runs: bytes rewritten per byte ingested", at_most(steady, 4), f"{their['steady']:.2f}"),
        ("stream: peak memory", within_memory(large.peak_bytes, MEMORY_MIB), mebibytes(their_large.peak_bytes)),
        ("stream: time", seconds(large.seconds), seconds(their_large.seconds)),
        ("stream: times faster", at_least(their_large.seconds / large.seconds, 1.5), ""),
    ]
    return [[dict(zip(("Measure", "Dredger", "delta-rs"), row, strict=True)) for row in rows]]


def vorder(bench: Bench) -> list[Table]:
    rows = []
    for name, ratio in VORDER_RATIOS.items():
        plain, tuned, theirs = bench.ours(name), bench.ours(name, "--vorder"), bench.theirs(name)
        small, before, after = query_seconds(QUERIES[name], [source(name), plain.table, tuned.table], bench.repeats)
        rows.append(
            {
                "Table": name,
                "Written": megabytes(tuned.bytes_added),
                "Of delta-rs's bytes": at_most(tuned.bytes_added / theirs.bytes_added, ratio),
                "Time, plain": seconds(plain.seconds),
                "Time, `--vorder`": seconds(tuned.seconds),
                "Times as long": at_most(tuned.seconds / plain.seconds, 2, "{:.1f}"),
                "Query, small files": seconds(small),
                "Query, plain": seconds(before),
                "Query, `--vorder`": seconds(after),
            }
        )
    return [rows]
