"""False statistics in an input's footer or page headers reach neither the log nor the output's own metadata."""

import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import cli, log, tables
from support.readers import delta_rs_arrow, duckdb_rows
from support.statistics import assert_true_statistics

FIRST = 1_000_000

sizes = pytest.mark.parametrize("rows", [1_000, 120_000], ids=["small", "large-enough-to-copy"])

# For each type, a column of the numbers, one of its values in SQL, and that value as statistics store it.
TYPES = {
    "long": (pa.array, str, lambda number: struct.pack("<q", number)),
    "integer": (lambda numbers: pa.array(numbers, pa.int32()), str, lambda number: struct.pack("<i", number)),
    "string": (lambda numbers: pa.array(numbers).cast(pa.string()), "'{}'".format, lambda number: b"%d" % number),
}


def replace_bound(content, true, false):
    # Statistics hold a bound behind its length. The same bytes are among the values, but without it.
    length = bytes([len(true)])
    return content.replace(length + true, length + false)


def assert_true_footer(table):
    (output,) = log.live_files(table)
    file = pq.ParquetFile(log.data_path(table, output))
    for group in range(file.num_row_groups):
        column = file.read_row_group(group)["x"]
        values = column.drop_null().to_pylist()
        stated = file.metadata.row_group(group).column(0).statistics
        assert (stated.min, stated.max, stated.null_count) == (min(values), max(values), column.null_count)


@pytest.mark.parametrize("flags", [[], ["--verify"]], ids=["plain", "verify"])
def test_a_false_maximum_in_the_footer(table, flags):
    tables.sample("false-footer-maximum", table)

    cli.run("compact", table, *flags)

    (output,) = log.live_files(table)
    assert json.loads(output["stats"])["maxValues"] == {"x": 99}
    assert_true_footer(table)
    assert delta_rs_arrow(table, where="x = 99").num_rows == 2_400


@sizes
@pytest.mark.parametrize("place", ["footer", "page-header"])
@pytest.mark.parametrize("side", ["minimum", "maximum"])
@pytest.mark.parametrize("kind", TYPES)
def test_no_row_is_hidden_by_a_false_bound(table, kind, side, place, rows):
    column_of, in_sql, stored = TYPES[kind]
    data = pa.table({"x": column_of(np.arange(FIRST, FIRST + rows))})
    true = FIRST if side == "minimum" else FIRST + rows - 1
    false = true + 9 if side == "minimum" else true - 9

    def falsify(pages, footer):
        if place == "footer":
            return pages, replace_bound(footer, stored(true), stored(false))
        return replace_bound(pages, stored(true), stored(false)), footer

    tables.create(table, data.schema)
    for _ in range(2):
        file = tables.append_edited(table, data, falsify, compression="zstd", use_dictionary=False)
    assert pq.read_table(log.data_path(table, file)) == data

    cli.run("compact", table)

    assert_true_statistics(table, log.live_files(table))
    assert_true_footer(table)
    # DataFusion skips pages by the page index, which is where a page header's bounds would end up.
    assert delta_rs_arrow(table, where=f"x = {in_sql(true)}").num_rows == 2
    assert len(duckdb_rows(table, where=f"x = {in_sql(true)}")) == 2


@sizes
def test_a_false_count_of_nulls(table, rows):
    data = pa.table({"x": [None] * 7 + list(range(7, rows))})

    def deny_nulls(pages, footer):
        # The count as a zigzag integer, then the start of the maximum.
        return pages, footer.replace(b"\x16\x0e\x28\x08", b"\x16\x00\x28\x08")

    tables.create(table, data.schema)
    for _ in range(2):
        tables.append_edited(table, data, deny_nulls, compression="zstd")

    cli.run("compact", table)

    assert_true_statistics(table, log.live_files(table))
    assert_true_footer(table)
    assert delta_rs_arrow(table, where="x is null").num_rows == 14
