"""Benchmark tables shaped like production ones.

nested      1,000 files of 1,500 orders: structs, a list, a map, INT96 times, wide decimals; a column added halfway
payload     1,000 files of 400 Kafka records with a JSON body of about 1 KB
partitions  500 partitions of 12 files of 200 click events
deleted       200 files of 20,000 rows, each with a deletion vector that hides 6% of them

Types are stored as Spark stores them by default, in pyarrow's pages. `scale` multiplies the number of files.
"""

import json
import struct
import uuid
import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.make_tables import EPOCH_MICROS, pick, trickle
from support.log import commit_info
from support.tables import Z85, delta_type, protocol_with

TIME = pa.timestamp("us", "UTC")
AS_SPARK_WRITES = {"use_deprecated_int96_timestamps": True, "store_decimal_as_integer": True, "store_schema": False}

# Rows, partition values, and the positions that a deletion vector hides.
File = tuple[pa.Table, dict[str, str], list[int]]


def times(rng: np.random.Generator, file: int, rows: int) -> pa.Array:
    return pa.array(EPOCH_MICROS + file * 10_000_000 + np.sort(rng.integers(0, 10_000_000, rows)), TIME)


def money(rng: np.random.Generator, rows: int) -> pa.Array:
    return pa.array(np.round(rng.gamma(2, 20, rows), 2)).cast(pa.decimal128(38, 6))


def offsets(rng: np.random.Generator, rows: int, mean: float) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(rng.poisson(mean, rows))]).astype("int32")


def nested(scale: int) -> Iterator[File]:
    rng, rows = np.random.default_rng(11), 1_500
    cities, skus = [f"City {i}" for i in range(900)], [f"SKU-{i:07}" for i in range(20_000)]
    words = [f"value-{i}" for i in range(60)]
    for file in range(1_000 * scale):
        lines, labels = offsets(rng, rows, 2.5), offsets(rng, rows, 2)
        count = int(lines[-1])
        address = pa.StructArray.from_arrays(
            [pick(rng, cities, rows), pa.array(rng.integers(10_000, 12_000, rows).astype("int32"))], ["city", "zip"]
        )
        customer = pa.StructArray.from_arrays(
            [pa.array(rng.integers(0, 300_000, rows)), pick(rng, ["free", "plus", "pro"], rows), address],
            ["id", "plan", "address"],
            mask=pa.array(rng.random(rows) < 0.05),
        )
        items = pa.StructArray.from_arrays(
            [pick(rng, skus, count), pa.array(rng.integers(1, 6, count).astype("int32")), money(rng, count)],
            ["sku", "quantity", "price"],
        )
        keys = pa.array([f"label-{i}" for length in np.diff(labels) for i in range(length)], pa.string())
        columns = {
            "order_id": np.arange(file * rows, (file + 1) * rows),
            "placed_at": times(rng, file, rows),
            "customer": customer,
            "items": pa.ListArray.from_arrays(lines, items),
            "labels": pa.MapArray.from_arrays(labels, keys, pick(rng, words, len(keys))),
            "total": money(rng, rows),
        }
        if file >= 500 * scale:
            columns["channel"] = pick(rng, ["web", "app", "store"], rows)
        yield pa.table(columns), {}, []


def payload(scale: int) -> Iterator[File]:
    rng, rows = np.random.default_rng(12), 400
    for file in range(1_000 * scale):
        bodies = [
            json.dumps({"id": rng.bytes(16).hex(), "readings": [{"sensor": f"s{n}", "value": n % 97} for n in row]})
            for row in rng.integers(0, 5_000, (rows, 28)).tolist()
        ]
        columns = {
            "key": pa.array([rng.bytes(12) for _ in range(rows)], pa.binary()),
            "value": bodies,
            "topic": ["telemetry"] * rows,
            "partition": rng.integers(0, 24, rows).astype("int32"),
            "offset": np.arange(file * rows, (file + 1) * rows),
            "timestamp": times(rng, file, rows),
        }
        yield pa.table(columns), {}, []


def partitions(scale: int) -> Iterator[File]:
    for file, rows in enumerate(islice(trickle(2 * scale), 6_000 * scale)):
        yield rows.slice(0, 200), {"tenant": f"t{file % 500}"}, []


def deleted(scale: int) -> Iterator[File]:
    rng, rows = np.random.default_rng(13), 20_000
    names, states = [f"Account {i}" for i in range(30_000)], ["open", "closed", "frozen"]
    for file in range(200 * scale):
        columns = {
            "id": np.arange(file * rows, (file + 1) * rows),
            "name": pick(rng, names, rows),
            "state": pick(rng, states, rows),
            "balance": money(rng, rows),
            "score": rng.random(rows),
            "branch": rng.integers(0, 400, rows).astype("int32"),
            "updated_at": times(rng, file, rows),
        }
        yield pa.table(columns), {}, sorted(rng.choice(rows, rows * 6 // 100, replace=False).tolist())


TABLES: dict[str, Callable[[int], Iterator[File]]] = {f.__name__: f for f in (nested, payload, partitions, deleted)}


def vector_file(root: Path, number: int, bitmap: bytes, cardinality: int) -> dict[str, Any]:
    """Store a serialised bitmap, and return its descriptor."""
    name = uuid.UUID(int=number + 1)
    framed = struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (root / f"deletion_vector_{name}.bin").write_bytes(framed)
    code = "".join(Z85[word // 85**i % 85] for word in struct.unpack(">4I", name.bytes) for i in range(4, -1, -1))
    place = {"storageType": "u", "pathOrInlineDv": code, "offset": 1}
    return {**place, "sizeInBytes": len(bitmap), "cardinality": cardinality}


def deletion_vector(root: Path, number: int, hidden: list[int]) -> dict[str, Any]:
    """One array container, so at most 4,096 positions, all below 65,536."""
    header = struct.pack("<IQIIIHHI", 1681511377, 1, 0, 12346, 1, 0, len(hidden) - 1, 16)
    bitmap = header + struct.pack(f"<{len(hidden)}H", *hidden)
    return vector_file(root, number, bitmap, len(hidden))


def write(root: Path, files: Iterator[File]) -> None:
    (root / "_delta_log").mkdir(parents=True)
    adds = []
    for number, (rows, partition, hidden) in enumerate(files):
        path = "".join(f"{k}={v}/" for k, v in partition.items()) + f"part-{number:06}.snappy.parquet"
        (root / path).parent.mkdir(exist_ok=True)
        pq.write_table(rows, root / path, compression="snappy", **AS_SPARK_WRITES)
        add = {
            "path": path,
            "partitionValues": partition,
            "size": (root / path).stat().st_size,
            "dataChange": True,
            "modificationTime": EPOCH_MICROS // 1_000 + number,
            "stats": json.dumps({"numRecords": len(rows)}),
        }
        if hidden:
            add["deletionVector"] = deletion_vector(root, number, hidden)
        adds.append(add)

    # The last file has every column.
    schema = delta_type(pa.struct([*rows.schema, *(pa.field(name, pa.string()) for name in partition)]))
    metadata = {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "configuration": {},
        "schemaString": json.dumps(schema),
        "partitionColumns": list(partition),
        "createdTime": 0,
    }
    protocol = protocol_with(["deletionVectors"] if hidden else [])
    actions = [commit_info(), protocol, {"metaData": metadata}, *({"add": add} for add in adds)]
    (root / "_delta_log" / f"{0:020}.json").write_text("".join(json.dumps(action) + "\n" for action in actions))
