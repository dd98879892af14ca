"""Write the benchmark tables: make_tables.py OUT_DIR [NAME...] [--scale N].

trickle  4,000 files of 250 click events (a streaming writer)
wide       400 files of 500 rows and 200 columns (a feature table)
stream   1,000 files of 6,000 TPC-H lineitem rows (micro-batches)
batch       48 files of 125,000 TPC-H lineitem rows (hourly loads)
skewed      40 files of 100,000 rows with a skewed key a and a uniform key b
sales       20 files of 50,000 denormalised rows in arrival order

OTHER_WRITERS has more, in other codecs and encodings. --scale multiplies the
number of files. All data is seeded and unpartitioned. Needs pyarrow, numpy, deltalake and tpchgen-cli.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, convert_to_deltalake

EPOCH_MICROS = 1_767_225_600_000_000


def pick(rng: np.random.Generator, words: list[str], rows: int) -> pa.Array:
    """Draw from `words` with a Zipf skew, as real categories are."""
    return pa.array(words).take(pa.array((rng.zipf(1.3, rows) - 1) % len(words)))


def trickle(scale: int) -> Iterator[pa.Table]:
    rng, rows = np.random.default_rng(1), 250
    pages = [f"/shop/category-{i % 40}/item-{i}" for i in range(5_000)]
    agents = [f"Mozilla/5.0 (Platform {i % 9}) Engine/{500 + i}.36 Browser/{i}.0" for i in range(120)]
    countries = [chr(65 + i // 26) + chr(65 + i % 26) for i in range(180)]
    for file in range(4_000 * scale):
        offsets = np.sort(rng.integers(0, 10_000_000, rows))
        yield pa.table(
            {
                "event_id": [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(rows)],
                "ts": pa.array(EPOCH_MICROS + file * 10_000_000 + offsets, pa.timestamp("us", "UTC")),
                "user_id": rng.integers(0, 200_000, rows),
                "kind": pick(rng, ["view", "click", "cart", "search", "buy", "refund"], rows),
                "page": pick(rng, pages, rows),
                "agent": pick(rng, agents, rows),
                "country": pick(rng, countries, rows),
                "latency_ms": rng.gamma(2, 60, rows).astype("int32"),
                "amount": pa.array(np.round(rng.gamma(2, 20, rows), 2), mask=rng.random(rows) < 0.8),
                "mobile": rng.random(rows) < 0.6,
            }
        )


def wide(scale: int) -> Iterator[pa.Table]:
    rng, rows = np.random.default_rng(2), 500
    labels = [f"segment-{i}" for i in range(50)]
    for file in range(400 * scale):
        columns: dict[str, object] = {"id": np.arange(file * rows, (file + 1) * rows)}
        for i in range(1, 200):
            if i % 4 == 0:
                columns[f"c{i}"] = rng.random(rows)
            elif i % 4 == 1:
                columns[f"c{i}"] = pick(rng, labels, rows)
            else:
                columns[f"c{i}"] = pa.array(rng.poisson(i, rows), mask=rng.random(rows) < 0.1)
        yield pa.table(columns)


def lineitem(scale: int, rows: int, files: int) -> Iterator[pa.Table]:
    generator = Path(sys.executable).with_name("tpchgen-cli")
    with tempfile.TemporaryDirectory() as scratch:
        command = [str(generator), "parquet", "-s", str(scale), "--tables=lineitem", f"--output-dir={scratch}"]
        subprocess.run(command, check=True, capture_output=True)
        items = pq.read_table(Path(scratch) / "lineitem.parquet")
    plain = [(f.name, pa.string() if f.type == pa.string_view() else f.type) for f in items.schema]
    items = items.cast(pa.schema(plain))
    for file in range(files * scale):
        yield items.slice(file * rows, rows)


def skewed(scale: int) -> Iterator[pa.Table]:
    rng, rows = np.random.default_rng(3), 100_000
    for _ in range(40 * scale):
        keys = {"a": rng.lognormal(8, 2, rows).astype("int64"), "b": rng.integers(0, 10**6, rows)}
        yield pa.table({**keys, "pad": rng.random(rows)})


def sales(scale: int) -> Iterator[pa.Table]:
    rng, rows = np.random.default_rng(4), 50_000
    for _ in range(20 * scale):
        store, item = rng.integers(0, 200, rows), rng.integers(0, 1_000, rows)
        yield pa.table(
            {
                "store": store,
                "city": [f"city {s % 70}" for s in store],
                "item": item,
                "name": [f"item {i}" for i in item],
                "price": item * 0.25,
                "units": rng.integers(1, 9, rows),
            }
        )


TABLES: dict[str, Callable[[int], Iterator[pa.Table]]] = {
    "trickle": trickle,
    "wide": wide,
    "stream": lambda scale: lineitem(scale, 6_000, 1_000),
    "batch": lambda scale: lineitem(scale, 125_000, 48),
    "skewed": skewed,
    "sales": sales,
}


def embeddings(scale: int) -> Iterator[pa.Table]:
    rng, rows, width = np.random.default_rng(5), 100, 768
    for file in range(400 * scale):
        numbers = pa.array(rng.normal(size=rows * width).astype("float32"))
        vectors = pa.ListArray.from_arrays(np.arange(rows + 1, dtype="int32") * width, numbers)
        yield pa.table({"id": np.arange(file * rows, (file + 1) * rows), "vector": vectors})


def half_of_stream(scale: int) -> Iterator[pa.Table]:
    return lineitem(scale, 6_000, 500)


DELTA_ENCODINGS = {
    **dict.fromkeys(["l_orderkey", "l_partkey", "l_suppkey", "l_extendedprice"], "DELTA_BINARY_PACKED"),
    "l_comment": "DELTA_BYTE_ARRAY",
}
# Tables as other writers lay them out: their rows, and the options of pyarrow's writer.
OTHER_WRITERS: dict[str, tuple[Callable[[int], Iterator[pa.Table]], dict[str, Any]]] = {
    "zstd": (half_of_stream, {"compression": "zstd"}),
    "gzip": (half_of_stream, {"compression": "gzip"}),
    "v2-pages": (
        half_of_stream,
        {"compression": "zstd", "data_page_version": "2.0", "column_encoding": DELTA_ENCODINGS},
    ),
    "embeddings": (embeddings, {"compression": "zstd"}),
}


def write(root: Path, parts: Iterator[pa.Table], compression: str = "snappy", **options: Any) -> None:
    root.mkdir(parents=True)
    for number, part in enumerate(parts):
        path = root / f"part-{number:06}.{compression}.parquet"
        if encodings := options.get("column_encoding"):
            options["use_dictionary"] = [name for name in part.column_names if name not in encodings]
        pq.write_table(
            part, path, compression=compression, store_decimal_as_integer=True, store_schema=False, **options
        )
    convert_to_deltalake(root)
    DeltaTable(root).create_checkpoint()
    files = list(root.glob("*.parquet"))
    print(json.dumps({"table": root.name, "files": len(files), "bytes": sum(f.stat().st_size for f in files)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--scale", type=int, default=1)
    args = parser.parse_args()
    for name in args.names or TABLES:
        write(args.out / name, TABLES[name](args.scale))


if __name__ == "__main__":
    main()
