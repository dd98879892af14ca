"""Seeded tables whose rows are far from their average, or whose metadata outweighs their data."""

import os
import struct
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bench.make_real_tables import deletion_vector, vector_file
from support import tables
from support.log import Action

# Small batches keep every input page under a few MB, so no reader is forced to hold much.
PLAIN_PAGES: dict[str, Any] = {"use_dictionary": False, "write_batch_size": 4}

# Takes the table's folder, and returns the descriptor that all of its files share.
Vector = Callable[[Path], Action]


def first_row(root: Path) -> Action:
    return deletion_vector(root, 0, [0])


def every_seventh_of_the_first_rows(root: Path) -> Action:
    return deletion_vector(root, 0, list(range(0, 200, 7)))


def an_eighth_of_a_million(root: Path) -> Action:
    """Sixteen bitmap containers."""
    header = struct.pack("<IQIII", 1681511377, 1, 0, 12346, 16)
    keys = b"".join(struct.pack("<HH", key, 8191) for key in range(16))
    offsets = b"".join(struct.pack("<I", 136 + 8192 * key) for key in range(16))
    return vector_file(root, 0, header + keys + offsets + b"\x01" * (8192 * 16), 1 << 17)


def write(root: Path, parts: Iterable[pa.Table], copies: int = 1, vector: Vector | None = None, **options: Any) -> None:
    """A file for each part, times `copies` hard links. `options` go to pyarrow's writer."""
    adds = []
    for part in parts:
        if not root.exists():
            stored = [(f.name, f.type.value_type if pa.types.is_dictionary(f.type) else f.type) for f in part.schema]
            tables.create(root, pa.schema(stored), features=["deletionVectors"])
        file = tables.write_file(root, part, **{"compression": "zstd", **options})
        adds.append(file)
        for copy in range(1, copies):
            name = f"copy-{copy}-{file['path']}"
            os.link(root / file["path"], root / name)
            adds.append({**file, "path": name})
    deleted = {"deletionVector": vector(root)} if vector else {}
    tables.commit(root, [{"add": {**file, **deleted}} for file in adds])


def dictionary_blowup(root: Path) -> None:
    """Repeated 4 KB strings, 200 in each file, so that the merged dictionary is large and still pays."""
    rng, rows = np.random.default_rng(1), 20_000

    def part() -> pa.Table:
        indices = rng.integers(0, 200, rows).astype("int32")
        traces = [rng.bytes(2_000).hex() for _ in range(200)]
        return pa.table({"id": np.arange(rows), "s": pa.DictionaryArray.from_arrays(indices, traces)})

    write(root, (part() for _ in range(10)))


def burst(root: Path, vector: Vector | None = None) -> None:
    """300,000 cells of one byte, then 300 of 1 MB."""
    large = pa.array(f"{number:08}" + "x" * 1_000_000 for number in range(300))
    cells = pa.chunked_array([pa.array(["a"] * 300_000), large])
    write(root, [pa.table({"id": np.arange(len(cells)), "s": cells})], 2, vector, **PLAIN_PAGES)


def shared_prefixes(root: Path) -> None:
    """DELTA_BYTE_ARRAY pages, whose size says nothing of their values' size."""
    cells = pa.chunked_array([pa.array(["x" * 100_000] * 100)] * 30)
    rows = pa.table({"id": np.arange(len(cells)), "s": cells})
    write(root, [rows], 2, use_dictionary=False, column_encoding={"s": "DELTA_BYTE_ARRAY"})


def scattered_large_rows(root: Path) -> None:
    """One row in a hundred holds 100 KB. Sorting on `kind` puts those together."""
    kinds = (np.arange(20_000) % 100 == 0).astype("int64")
    cells = [f"{number:08}" + "x" * 100_000 if kind else "a" for number, kind in enumerate(kinds)]
    write(root, [pa.table({"kind": kinds, "s": cells})], 30, use_dictionary=False, write_batch_size=100)


def long_keys(root: Path, rows: int, width: int) -> None:
    indices = np.arange(rows, dtype="int32") % 5
    keys = pa.DictionaryArray.from_arrays(indices, [letter * width for letter in "abcde"])
    write(root, [pa.table({"id": np.arange(rows), "s": keys})], 2)


def many_vectors(root: Path) -> None:
    """4,000 files whose deletion vectors take 500 MiB together."""
    write(root, [pa.table({"id": np.zeros(1 << 20, "int64")})], 4_000, an_eighth_of_a_million)


def wide_footer(root: Path) -> None:
    """10,000 columns in 300 files of 10 rows."""
    rng = np.random.default_rng(1)
    rows = pa.table({f"c{number}": rng.integers(0, 1_000, 10) for number in range(10_000)})
    write(root, [rows], 300, compression="snappy")


def tiny_row_groups(root: Path) -> None:
    """Tiny files between files whose row groups are large enough to copy."""
    rng = np.random.default_rng(1)
    write(root, (pa.table({"id": rng.integers(0, 1 << 40, rows)}) for rows in [120_000, 5] * 40))


def _long_tail(rng: np.random.Generator, rows: int, scale: float, most: int) -> np.ndarray:
    """Lengths, most of them short and a few huge."""
    return np.minimum(rng.pareto(0.8, rows) * scale, most).astype("int64")


def _offsets(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype("int32")


def skewed_cells() -> Iterator[pa.Table]:
    """Cells of up to 1 MB. Early files compress a thousandfold, and late ones eightfold."""
    rng, rows = np.random.default_rng(21), 4_000
    for file in range(24):
        lengths = _long_tail(rng, rows, 200, 1_000_000)
        content = np.full(lengths.sum(), ord("x"), "uint8")
        if file >= 12:
            content[::16] = rng.integers(0, 256, len(content[::16]))
        buffers = [None, pa.py_buffer(_offsets(lengths)), pa.py_buffer(content)]
        cells = pa.Array.from_buffers(pa.binary(), rows, buffers)
        # The key follows the size, so that sorting gathers the large rows.
        yield pa.table({"key": lengths, "id": np.arange(file * rows, (file + 1) * rows), "cell": cells})


def skewed_lists() -> Iterator[pa.Table]:
    """Lists of up to 200,000 items, which take a byte each in a file and eight in memory."""
    rng, rows = np.random.default_rng(22), 4_000
    for file in range(24):
        lengths = _long_tail(rng, rows, 12, 200_000)
        items = rng.integers(0, 200, lengths.sum())
        lists = pa.ListArray.from_arrays(_offsets(lengths), items, mask=pa.array(rng.random(rows) < 0.05))
        yield pa.table({"key": lengths, "id": np.arange(file * rows, (file + 1) * rows), "items": lists})


def skewed_widths() -> Iterator[pa.Table]:
    """600 columns, of which a file fills a few or nearly all, in files of 200 to 8,000 rows."""
    rng = np.random.default_rng(23)
    words = pa.array([rng.bytes(length).hex() for length in _long_tail(rng, 200, 2, 100)])
    for _ in range(24):
        rows = 200 + int(_long_tail(rng, 1, 1_500, 7_800)[0])
        filled_share = rng.choice([0.02, 0.3, 1])
        columns = {"key": pa.array(rng.integers(0, 1_000_000, rows))}
        for number in range(1, 600):
            values = pa.array(rng.integers(0, len(words), rows))
            column = words.take(values) if number % 3 == 0 else values
            columns[f"c{number}"] = column if rng.random() < filled_share else pa.nulls(rows, column.type)
        yield pa.table(columns)


def skewed(root: Path, parts: Callable[[], Iterator[pa.Table]], vector: Vector | None = None) -> None:
    # A dictionary would put a file's large cells in one page.
    options = PLAIN_PAGES if parts is skewed_cells else {}
    write(root, parts(), 1, vector, **options)
