"""Compaction on MinIO with the latency of S3, and what it would cost on Lambda."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from statistics import mean

from bench.cost import LATENCY_SECONDS, cost_of, template_memory_mb
from bench.harness import Bench, Runs, delta_rs, dredger
from bench.local import LIKE_PRODUCTION, PLAIN
from bench.results import Row, Table, at_least, at_most, megabytes, seconds, within_memory
from bench.tables import check_rows, fresh_copy, source
from support.cli import Json
from support.minio import Minio, Prefix, start_minio
from support.proxy import proxy_to

FUNCTION_SIZES_MB = 512, 768, 1024, 1769, 3008
SIZING_TABLES = "wide", "stream", "batch", "nested", "deleted"


def _counts(operations: Counter[str]) -> Json:
    reads = operations["GetObject"] + operations["HeadObject"]
    return {"gets": operations["GetObject"] + operations["ListObjects"], "reads": reads, "requests": operations.total()}


def _upload(server: Minio, name: str) -> Prefix:
    return (server.new_bucket() / name).upload(source(name))


def _ours(bench: Bench, table: Prefix, name: str, memory_mb: int) -> Runs:
    server, samples = table.server, []
    original, copy = set(table.etags()), fresh_copy(source(name), bench.scratch / f"s3-{name}")
    for repeat in range(bench.repeats):
        with proxy_to(server.port, LATENCY_SECONDS) as proxy:
            report = dredger("compact", table, "--memory", f"{memory_mb}MiB", env=server.variables(proxy.url))
        if report["files_removed"] != report["files_before"]:
            raise RuntimeError(f"{table} was not compacted: {report}")
        samples.append({**report, **_counts(proxy.operations())})
        # Compaction only adds objects, so deleting them gives the next run a fresh table.
        added = set(table.etags()) - original
        for key in added if repeat == 0 else ():
            (copy / key).write_bytes(table.get(key))
        table.delete(added)
    check_rows(copy, name)
    return Runs(samples, copy)


def _theirs(bench: Bench, server: Minio) -> list[Json]:
    """It spends its time waiting for replies, so the repeats run at once, each on its own table."""
    tables = [_upload(server, "trickle") for _ in range(bench.repeats)]

    def run(table: object) -> Json:
        with proxy_to(server.port, LATENCY_SECONDS) as proxy:
            report = delta_rs(table, env=server.variables(proxy.url))
        return {**report, **_counts(proxy.operations())}

    with ThreadPoolExecutor(len(tables)) as pool:
        return list(pool.map(run, tables))


def _cost_row(name: str, ours: Runs, memory_mb: int) -> Row:
    cost = cost_of(ours, memory_mb)
    prices = {"Lambda": cost.function, "S3 requests": cost.requests, "Total": cost.total, "S3 Tables": cost.s3_tables}
    return {
        "Table": name,
        "Measured": seconds(ours.seconds),
        "Billed": seconds(cost.billed_seconds),
        "Requests": f"{ours.median('requests'):,.0f}",
        **{f"{item}, $/GB": f"{usd:.5f}" for item, usd in prices.items()},
        "Share (aim: 10%)": f"{cost.total / cost.s3_tables:.0%}",
    }


def sizes(bench: Bench) -> list[Table]:
    with start_minio() as server:
        tables = {name: _upload(server, name) for name in SIZING_TABLES}
        rows = []
        for memory_mb in FUNCTION_SIZES_MB:
            runs = {name: _ours(bench, table, name, memory_mb) for name, table in tables.items()}
            costs = {name: cost_of(ours, memory_mb).total for name, ours in runs.items()}
            rows.append(
                {
                    "Function": f"{memory_mb:,} MB",
                    **{name: f"{usd:.5f}" for name, usd in costs.items()},
                    "Mean, $/GB": f"{mean(costs.values()):.5f}",
                    "Peak memory": within_memory(max(ours.peak_bytes for ours in runs.values()), memory_mb),
                }
            )
    return [rows]


def s3(bench: Bench) -> list[Table]:
    memory_mb = template_memory_mb()
    with start_minio() as server:
        names = [*PLAIN, *LIKE_PRODUCTION]
        runs = {name: _ours(bench, _upload(server, name), name, memory_mb) for name in names}
        samples = bench.baseline(f"delta-rs-{version('deltalake')}-trickle-s3", lambda: _theirs(bench, server))
    ours, theirs = runs["trickle"], Runs(samples, source("trickle"))
    race = [
        {
            "trickle": "Time",
            "Dredger": seconds(ours.seconds),
            "delta-rs": seconds(theirs.seconds),
            "Target": f"Times faster: {at_least(theirs.seconds / ours.seconds, 15, '{:.1f}')}",
        },
        {
            "trickle": "GETs, listings included",
            "Dredger": f"{ours.median('gets'):,.0f}",
            "delta-rs": f"{theirs.median('gets'):,.0f}",
            "Target": at_most(ours.median("gets"), 4200, "{:,.0f}"),
        },
        {
            "trickle": "Written",
            "Dredger": megabytes(ours.bytes_added),
            "delta-rs": megabytes(theirs.bytes_added),
            "Target": f"Ratio: {at_most(ours.bytes_added / theirs.bytes_added, 1.05)}",
        },
    ]
    return [race, [_cost_row(name, ours, memory_mb) for name, ours in runs.items()]]
