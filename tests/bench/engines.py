"""Rewrite a folder's Parquet files into one, and time that call alone: engines.py ENGINE TABLE OUTPUT SORT.

It runs in an environment of its own. Each engine writes zstd at level 1, and neither commits nor syncs to disk.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
import polars


def with_duckdb(files: list[str], output: Path, sort: str, schemas_differ: bool) -> None:
    order = f"order by {sort}" if sort else ""
    rows = f"select * from read_parquet({files}, union_by_name = {schemas_differ}) {order}"
    duckdb.execute(f"copy ({rows}) to '{output}' (format parquet, compression zstd, compression_level 1)")


def with_polars(files: list[str], output: Path, sort: str, schemas_differ: bool) -> None:
    # It takes its columns from the first file, and the last has them all.
    rows = polars.scan_parquet(files[::-1] if schemas_differ else files, missing_columns="insert")
    ordered = rows.sort(sort.split(",")) if sort else rows
    ordered.sink_parquet(output, compression="zstd", compression_level=1)


ENGINES: dict[str, Callable[[list[str], Path, str, bool], None]] = {"DuckDB": with_duckdb, "Polars": with_polars}


def main(engine: str, table: Path, output: Path, sort: str) -> None:
    files = sorted(map(str, table.glob("*.parquet")))
    schemas_differ = polars.read_parquet_schema(files[0]) != polars.read_parquet_schema(files[-1])
    started = time.perf_counter()
    ENGINES[engine](files, output, sort, schemas_differ)
    seconds = time.perf_counter() - started
    print(json.dumps({"seconds": seconds, "bytes_added": output.stat().st_size}))
    output.unlink()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4])
