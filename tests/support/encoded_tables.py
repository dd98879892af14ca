"""Tables in the codecs, page versions and encodings that writers use beside Spark's defaults."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from support import tables

# Enough for a page of each column to be carried over.
ROWS = 12_000
DELTA = {"id": "DELTA_BINARY_PACKED", "n": "DELTA_BINARY_PACKED", "text": "DELTA_BYTE_ARRAY", "x": "BYTE_STREAM_SPLIT"}
WRITERS: dict[str, dict[str, Any]] = {
    "gzip": {"compression": "gzip"},
    "lz4": {"compression": "lz4"},
    "brotli": {"compression": "brotli", "compression_level": 1},
    "plain": {"compression": "zstd", "data_page_version": "1.0", "use_dictionary": False},
    "delta": {"compression": "zstd", "data_page_version": "2.0", "use_dictionary": False, "column_encoding": DELTA},
    "lengths": {"use_dictionary": False, "column_encoding": {"text": "DELTA_LENGTH_BYTE_ARRAY"}},
}


def _part(number: int) -> pa.Table:
    rng = np.random.default_rng(number)
    numbers = rng.integers(-(2**31), 2**31, ROWS)
    return pa.table(
        {
            "id": rng.integers(-(2**63), 2**63 - 1, ROWS),
            "n": pa.array(numbers.astype("int32"), mask=rng.random(ROWS) < 0.1),
            "text": pa.array([f"order-{n:x}" for n in numbers], mask=rng.random(ROWS) < 0.1),
            "x": rng.normal(size=ROWS),
            "kind": rng.integers(0, 5, ROWS),
        }
    )


def write(table: Path, *writers: str) -> pa.Table:
    """A file from each of `writers`. Returns the rows."""
    parts = [_part(number) for number in range(len(writers))]
    tables.create(table, parts[0].schema)
    for part, writer in zip(parts, writers, strict=True):
        tables.append(table, [part], **WRITERS[writer])
    return pa.concat_tables(parts)


def write_mixed(table: Path) -> pa.Table:
    """Its merged chunks have carried pages among new ones."""
    return write(table, "delta", "delta", "gzip", "plain", "delta", "lengths")
