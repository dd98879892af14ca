"""The processor time that the codecs alone need: to unpack a table's Snappy pages, and to pack its rows with zstd 1.

The packed pages are pyarrow's, so the floor does not move when Dredger's encodings do.
"""

import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from bench.tables import source
from support.log import data_path, live_files

SNAPPY, ZSTD = pa.Codec("snappy"), pa.Codec("zstd", 1)
TRIES = 3
# Types of Thrift's compact protocol.
TRUE, FALSE, BINARY, STRUCT = 1, 2, 8, 12
# Fields of a page header.
UNPACKED_SIZE, PACKED_SIZE, V2_HEADER = 2, 3, 8
# Fields of its V2 header.
DEFINITION_BYTES, REPETITION_BYTES, IS_PACKED = 5, 6, 7


class Page(NamedTuple):
    """The part of a page that a codec works on."""

    stored: pa.Buffer
    unpacked_size: int
    is_packed: bool


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value, shift = 0, 0
    while True:
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value, at


def _struct(data: bytes, at: int) -> tuple[dict[int, Any], int]:
    """Its fields by number, and where it ends. It knows only what pyarrow puts in a page header."""
    fields: dict[int, Any] = {}
    field = 0
    while data[at]:
        step, kind = divmod(data[at], 16)
        field += step
        at += 1
        if kind == STRUCT:
            fields[field], at = _struct(data, at)
        elif kind == BINARY:
            length, at = _varint(data, at)
            at += length
        elif kind in (TRUE, FALSE):
            fields[field] = kind == TRUE
        else:
            zigzag, at = _varint(data, at)
            fields[field] = zigzag >> 1
    return fields, at + 1


def _pages(file: bytes) -> Iterator[Page]:
    buffer = pa.py_buffer(file)
    footer = pq.read_metadata(pa.BufferReader(buffer))
    for group in map(footer.row_group, range(footer.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            at = chunk.dictionary_page_offset or chunk.data_page_offset
            end = at + chunk.total_compressed_size
            while at < end:
                header, at = _struct(file, at)
                # A V2 page keeps its levels outside the codec, and may do without one.
                v2 = header.get(V2_HEADER, {})
                levels = v2.get(DEFINITION_BYTES, 0) + v2.get(REPETITION_BYTES, 0)
                stored = buffer.slice(at + levels, header[PACKED_SIZE] - levels)
                yield Page(stored, header[UNPACKED_SIZE] - levels, v2.get(IS_PACKED, True))
                at += header[PACKED_SIZE]


def _best_seconds(work: Callable[[pa.Buffer, int], object], pages: list[Page]) -> float:
    times = []
    for _ in range(TRIES):
        started = time.thread_time()
        for stored, size, _ in pages:
            work(stored, size)
        times.append(time.thread_time() - started)
    return min(times)


def _unpack_seconds(path: Path) -> float:
    pages = [page for page in _pages(path.read_bytes()) if page.is_packed]
    return _best_seconds(SNAPPY.decompress, pages)


def _pack_seconds(path: Path) -> float:
    rows, sink = pq.ParquetFile(path).read(), pa.BufferOutputStream()
    pq.write_table(rows, sink, compression="none", store_decimal_as_integer=True, store_schema=False)
    pages = list(_pages(sink.getvalue().to_pybytes()))
    return _best_seconds(lambda stored, _: ZSTD.compress(stored), pages)


def floor_seconds(name: str, compacted: Path) -> float:
    """Measured once, and kept beside the table. `compacted` supplies the rows of each output."""
    table = source(name)
    saved = table.with_name(f"{name}.floor")
    if not saved.exists():
        unpack = sum(_unpack_seconds(data_path(table, file)) for file in live_files(table))
        pack = sum(_pack_seconds(data_path(compacted, file)) for file in live_files(compacted))
        saved.write_text(json.dumps({"unpack": unpack, "pack": pack}))
    return float(sum(json.loads(saved.read_text()).values()))
