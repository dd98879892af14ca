"""Tables as people really have them are merged page by page, and keep their rows and statistics."""

import datetime as dt
import json
import random
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import cli, log, tables
from support.readers import assert_same_rows, comparable, delta_rs_rows, duckdb_connection, duckdb_rows
from support.statistics import assert_true_statistics

UTC = pa.timestamp("us", "UTC")
WIDE = pa.decimal128(38, 6)
ITEM = pa.struct({"sku": pa.string(), "count": pa.int32(), "gift": pa.bool_()})
NESTED = pa.schema(
    {
        "id": pa.int64(),
        "customer": pa.struct({"name": pa.string(), "address": pa.struct({"zip": pa.int32(), "x": pa.float64()})}),
        "items": pa.list_(ITEM),
        "grid": pa.list_(pa.list_(pa.int64())),
        "labels": pa.map_(pa.string(), pa.list_(pa.string())),
    }
)
# As Spark writes. pyarrow's default is V2.
V1 = {"data_page_version": "1.0"}
SMALL_PAGES = {"data_page_size": 200, "write_batch_size": 16}
WRITERS = {
    "dictionary": V1,
    "plain": {"use_dictionary": False, **V1, **SMALL_PAGES},
    "v2": {"data_page_version": "2.0", "compression": "zstd", **SMALL_PAGES},
    "fallback": {"dictionary_pagesize_limit": 64, "row_group_size": 70, **V1, **SMALL_PAGES},
}
each_writer = pytest.mark.parametrize("options", WRITERS.values(), ids=WRITERS)


def random_value(rng, kind):
    """Null or empty now and then, at every depth."""
    if rng.random() < 0.15:
        return None
    if pa.types.is_struct(kind):
        return {field.name: random_value(rng, field.type) for field in kind}
    if pa.types.is_map(kind):
        return [(f"key-{number}", random_value(rng, kind.item_type)) for number in range(rng.randrange(3))]
    if pa.types.is_list(kind):
        return [random_value(rng, kind.value_type) for _ in range(rng.randrange(4))]
    if pa.types.is_decimal(kind):
        most = 10 ** rng.randint(1, kind.precision)
        return Decimal(f"{rng.randrange(1 - most, most)}E-{kind.scale}")
    if pa.types.is_timestamp(kind):
        return rng.randrange(-(10**15), 2 * 10**15)
    if pa.types.is_date(kind):
        return dt.date(1970, 1, 1) + dt.timedelta(rng.randrange(-9_000, 30_000))
    if pa.types.is_integer(kind):
        most = 2 ** rng.randrange(kind.bit_width)
        return rng.randrange(-most, most)
    if pa.types.is_floating(kind):
        return rng.uniform(-1_000, 1_000)
    if pa.types.is_boolean(kind):
        return rng.random() < 0.5
    return f"word-{rng.randrange(40)}"


def random_parts(schema, files=3, rows=150, seed=0):
    rng = random.Random(seed)
    return [
        pa.table({field.name: [random_value(rng, field.type) for _ in range(rows)] for field in schema}, schema)
        for _ in range(files)
    ]


def without(part, positions):
    return part.take([row for row in range(len(part)) if row not in positions])


def compact_and_check(table, expected, *flags):
    """Returns the output, and how its column chunks were made."""
    done = cli.report("compact", table, "--verify", *flags)
    (output,) = log.live_files(table)
    assert log.our_files(table) == [output]
    rows = comparable(pa.concat_tables(expected))
    assert_same_rows(delta_rs_rows(table), rows)
    assert_same_rows(duckdb_rows(table), rows)
    assert_true_statistics(table, [output])
    return log.data_path(table, output), done["column_chunks"]


def assert_merged_by_pages(table, expected):
    _, chunks = compact_and_check(table, expected)
    assert chunks["decoded"] == 0


@each_writer
def test_structs_lists_and_maps(table, options):
    parts = random_parts(NESTED)
    tables.append(tables.create(table, NESTED), parts, **options)
    assert_merged_by_pages(table, parts)


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_int96_timestamps_beside_ordinary_ones(table, use_dictionary):
    schema = pa.schema({"at": UTC, "inner": pa.struct({"at": UTC}), "times": pa.list_(UTC)})
    parts = random_parts(schema)
    tables.create(table, schema)
    tables.append(table, parts[:2], use_deprecated_int96_timestamps=True, use_dictionary=use_dictionary, **V1)
    tables.append(table, parts[2:])
    assert_merged_by_pages(table, parts)


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_decimals_of_every_width(table, use_dictionary):
    widths = {f"d{digits}": pa.decimal128(digits, 2) for digits in (5, 12, 19, 25)}
    schema = pa.schema({**widths, "wide": WIDE, "prices": pa.list_(WIDE)})
    parts = random_parts(schema)
    tables.create(table, schema)
    tables.append(table, parts[:2], use_dictionary=use_dictionary, **V1)
    tables.append(table, parts[2:], store_decimal_as_integer=True)
    assert_merged_by_pages(table, parts)


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        (pa.int8(), pa.int32()),
        (pa.int32(), pa.int64()),
        (pa.int32(), pa.float64()),
        (pa.float32(), pa.float64()),
        (pa.date32(), pa.timestamp("us")),
        (pa.int64(), pa.decimal128(24, 2)),
        (pa.decimal128(7, 2), pa.decimal128(14, 4)),
        (pa.decimal128(20, 2), WIDE),
    ],
    ids=str,
)
def test_widened_types(table, narrow, wide):
    old, new = (pa.schema({"value": kind, "values": pa.list_(kind)}) for kind in (narrow, wide))
    before, after = random_parts(old, 2), random_parts(new, 1, seed=1)
    # delta-rs refuses a table that declares typeWidening. The files alone decide what Dredger must convert.
    tables.create(table, new, features=["timestampNtz"])
    tables.append(table, before[:1], store_decimal_as_integer=True)
    tables.append(table, before[1:], use_dictionary=False)
    tables.append(table, after)
    assert_merged_by_pages(table, [part.cast(new) for part in before] + after)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (None, pa.string()),
        (None, pa.list_(ITEM)),
        (pa.struct({"sku": pa.string()}), ITEM),
        (pa.struct({"a": pa.int64()}), pa.struct({"a": pa.int64(), "items": pa.list_(ITEM)})),
        (pa.list_(pa.struct({"count": pa.int32()})), pa.list_(ITEM)),
        (
            pa.list_(pa.struct({"tags": pa.list_(pa.string())})),
            pa.list_(pa.struct({"first": pa.int64(), "tags": pa.list_(pa.string())})),
        ),
        (pa.map_(pa.string(), pa.struct({"sku": pa.string()})), pa.map_(pa.string(), ITEM)),
    ],
    ids=["column", "list", "in a struct", "list in a struct", "in a list", "beside a list in a list", "in a map"],
)
def test_leaves_that_older_files_lack(table, old, new):
    schema = pa.schema({"id": pa.int64(), "grown": new})
    before = random_parts(pa.schema({"id": pa.int64(), **({"grown": old} if old else {})}), 2)
    after = random_parts(schema, 1, seed=1)
    tables.append(tables.create(table, schema), [before[0], *after], **V1)
    tables.append(table, before[1:])
    filled = [pa.Table.from_pylist(part.to_pylist(), schema) for part in before]
    assert_merged_by_pages(table, filled + after)


@each_writer
def test_deleted_rows_are_dropped_at_every_depth(table, options):
    parts = random_parts(NESTED, 5)
    files = tables.append(tables.create(table, NESTED, features=["deletionVectors"]), parts, **options)
    # Both ends, scattered rows, whole pages and row groups, and all rows but one.
    deleted = [[0, 149], range(1, 150, 3), range(140), range(1, 150), []]
    for file, positions, storage in zip(files, deleted, "iupu", strict=False):
        tables.delete_rows(table, file, positions, storage)
    assert_merged_by_pages(table, list(map(without, parts, deleted)))


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_a_value_that_only_deleted_rows_held_is_nowhere_in_the_output(table, use_dictionary):
    # Each is its column's greatest, so it would show in bounds too.
    word, number = "zz-secret", 0x7A5B_3C1D_2E4F_6071
    kept = [{"word": f"w{row % 5}", "number": row % 5, "words": ["a", f"w{row % 3}"]} for row in range(200)]
    secret = {"word": word, "number": number, "words": ["a", word]}
    part = pa.Table.from_pylist([secret, *kept[:100], secret, *kept[100:]])
    tables.create(table, part.schema, features=["deletionVectors"])
    for file in tables.append(table, [part, part], compression="none", use_dictionary=use_dictionary):
        tables.delete_rows(table, file, [0, 101])

    output, chunks = compact_and_check(table, [pa.Table.from_pylist(kept * 2)], "--compression", "none")

    content = output.read_bytes()
    assert b"w4" in content, "the file cannot be searched"
    assert word.encode() not in content
    assert number.to_bytes(8, "little") not in content
    assert chunks["decoded"] == 0


def test_row_ids_and_commit_versions_are_kept(table):
    properties = {
        "delta.enableRowTracking": "true",
        "delta.rowTracking.materializedRowIdColumnName": "_row-id",
        "delta.rowTracking.materializedRowCommitVersionColumnName": "_row-version",
    }
    parts = tables.events(3, 4)
    tables.create(table, tables.EVENTS, (), properties, ["rowTracking", "domainMetadata", "deletionVectors"])
    # As an update leaves a file: a stored value wins, and a null means the default.
    updated = parts[2].append_column("_row-id", pa.array([7, None, 9, None]))
    updated = updated.append_column("_row-version", pa.array([0, None, None, 0]))
    files = [
        {**tables.write_file(table, part), "baseRowId": base, "defaultRowCommitVersion": 1}
        for part, base in zip([*parts[:2], updated], [100, 200, 300], strict=True)
    ]
    mark = {"domain": "delta.rowTracking", "configuration": json.dumps({"rowIdHighWaterMark": 303}), "removed": False}
    tables.commit(table, [*({"add": file} for file in files), {"domainMetadata": mark}])
    tables.delete_rows(table, files[1], [0, 2])

    output, chunks = compact_and_check(table, [parts[0], without(parts[1], [0, 2]), parts[2]])

    stored = pq.read_table(output).sort_by("id")
    assert stored["_row-id"].to_pylist() == [100, 101, 102, 103, 201, 203, 7, 301, 9, 303]
    assert stored["_row-version"].to_pylist() == [1, 1, 1, 1, 1, 1, 0, 1, 1, 0]
    assert chunks["decoded"] == 0


def count_excluded(path, column, literals):
    """How many of the values the bloom filter of every row group rules out."""
    probe = "select bool_and(bloom_filter_excludes) from parquet_bloom_probe('{}', '{}', {})"
    return sum(duckdb_connection().execute(probe.format(path, column, text)).fetchone()[0] for text in literals)


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_bloom_filters_find_every_value(table, use_dictionary):
    numbers = [range(start, start + 350, 7) for start in (0, 1_000, 2_000)]
    parts = [pa.table({"number": list(values), "word": [f"w{value}" for value in values]}) for values in numbers]
    # The same number hashes differently in 32 bits.
    narrow = parts[1].cast(pa.schema({"number": pa.int32(), "word": pa.string()}))
    filters = {"number": {"ndv": 50}, "word": {"ndv": 50}}
    tables.create(table, parts[0].schema, features=["deletionVectors"])
    files = tables.append(table, [parts[0], narrow], bloom_filter_options=filters, use_dictionary=use_dictionary)
    tables.append(table, parts[2:], use_dictionary=use_dictionary)
    tables.delete_rows(table, files[0], [3])
    expected = [without(parts[0], [3]), *parts[1:]]

    output, chunks = compact_and_check(table, expected)

    present, absent = pa.concat_tables(expected)["number"].to_pylist(), range(5_000, 5_040)
    for column, spelling in {"number": "{}::bigint", "word": "'w{}'"}.items():
        assert count_excluded(output, column, map(spelling.format, present)) == 0
        assert count_excluded(output, column, map(spelling.format, absent)) >= 30
    assert chunks["decoded"] == 0
