"""Random nested schemas and awkward values come out as the same rows, with true statistics."""

import tempfile
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support import cli, log, tables
from support.readers import assert_same_rows, comparable, delta_rs_rows
from support.statistics import (
    FIRST_DAY,
    LAST_DAY,
    MICROS_PER_DAY,
    UNORDERED,
    assert_true_statistics,
    indexed_columns,
)

NAMES = ["a", "b", "Cc", "d_1", "é", "value", "element", "list"]
# Characters at the edges of each UTF-8 length, where cutting and raising a string bound goes wrong.
EDGES = "\x00a\x7f\x80\u07ff\ud7ff\ue000\uffff😀\U0010ffff"

decimals = st.integers(1, 38).flatmap(lambda p: st.builds(pa.decimal128, st.just(p), st.integers(0, p)))
primitives = st.sampled_from([kind for kind in tables.PRIMITIVES if kind != pa.null()]) | decimals


def structs(children, min_size=1):
    fields = st.builds(pa.field, st.sampled_from(NAMES), children, nullable=st.sampled_from([True, True, False]))
    return st.lists(fields, min_size=min_size, max_size=6, unique_by=lambda field: field.name).map(pa.struct)


def nest(children):
    keys = st.sampled_from([pa.string(), pa.int32(), pa.date32()])
    return structs(children) | children.map(pa.list_) | st.builds(pa.map_, keys, children)


def between(low, high):
    return st.sampled_from([low, high]) | st.integers(low, high)


def values(kind, nullable=True):
    return st.one_of(present(kind), present(kind), st.none()) if nullable else present(kind)


def present(kind):
    if pa.types.is_struct(kind):
        return st.fixed_dictionaries({field.name: values(field.type, field.nullable) for field in kind})
    if pa.types.is_map(kind):
        return st.dictionaries(present(kind.key_type), values(kind.item_type), max_size=2).map(lambda d: [*d.items()])
    if pa.types.is_list(kind):
        return st.lists(values(kind.value_type), max_size=3)
    if pa.types.is_decimal(kind):
        return between(1 - 10**kind.precision, 10**kind.precision - 1).map(lambda n: Decimal(f"{n}E-{kind.scale}"))
    if pa.types.is_integer(kind):
        return between(-(2 ** (kind.bit_width - 1)), 2 ** (kind.bit_width - 1) - 1)
    if pa.types.is_floating(kind):
        return st.floats(width=kind.bit_width) | st.sampled_from([float("nan"), float("inf"), -0.0])
    if pa.types.is_timestamp(kind):
        return between(FIRST_DAY * MICROS_PER_DAY, (LAST_DAY + 1) * MICROS_PER_DAY - 1)
    if kind == pa.string():
        long = st.builds(lambda c, n, tail: c * n + tail, st.sampled_from(EDGES), st.integers(29, 80), st.text(EDGES))
        return st.text(max_size=5) | long
    return {pa.bool_(): st.booleans(), pa.binary(): st.binary(), pa.date32(): between(FIRST_DAY, LAST_DAY)}[kind]


writer_options = st.fixed_dictionaries(
    {
        "compression": st.sampled_from(["snappy", "zstd", "none"]),
        "use_dictionary": st.booleans(),
        "data_page_version": st.sampled_from(["1.0", "2.0"]),
        "store_decimal_as_integer": st.booleans(),
        "row_group_size": st.sampled_from([2, 100]),
    }
)


@settings(max_examples=120, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(structs(st.recursive(primitives, nest, max_leaves=4), min_size=2), st.data())
def test_rows_are_equal_and_statistics_true(row_type, data):
    schema = pa.schema(row_type)
    files = data.draw(st.lists(st.lists(present(row_type), min_size=1, max_size=4), min_size=2, max_size=3))
    parts = [pa.Table.from_pylist(rows, schema) for rows in files]
    expected = comparable(pa.concat_tables(parts))
    with tempfile.TemporaryDirectory() as folder:
        table = tables.create(Path(folder), schema, features=["timestampNtz"])
        for part in parts:
            tables.append(table, [part], **data.draw(writer_options))
        keys = ",".join([leaf.quoted for leaf in indexed_columns(table) if leaf.kind not in UNORDERED][:3]) or "none"
        layout = data.draw(st.sampled_from([[], [], ["--sort", keys], ["--zorder", keys], ["--vorder"]]))

        cli.run("compact", table, "--verify", *layout)

        (output,) = log.live_files(table)
        assert_same_rows(comparable(pq.read_table(log.data_path(table, output))), expected)
        assert_same_rows(delta_rs_rows(table), expected)
        assert_true_statistics(table, [output])
