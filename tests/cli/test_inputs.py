"""Every type and partition value, and files as real writers leave them."""

import datetime as dt
import json
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from support import cli, log, tables
from support.readers import assert_same_rows, comparable, delta_rs_rows, duckdb_rows
from support.statistics import assert_true_statistics

UTC = pa.timestamp("us", "UTC")
EVERY_TYPE = pa.table(
    {
        "boolean": [True, False, None],
        "byte": pa.array([-128, 127, None], pa.int8()),
        "short": pa.array([-(2**15), 2**15 - 1, None], pa.int16()),
        "integer": pa.array([-(2**31), 2**31 - 1, None], pa.int32()),
        "long": [-(2**63), 2**63 - 1, None],
        "float": pa.array([-0.0, 0.1, None], pa.float32()),
        "double": [float("-inf"), 1e308, None],
        "small": pa.array([Decimal("-99.99"), Decimal("0.01"), None], pa.decimal128(4, 2)),
        "medium": pa.array([Decimal("-" + "9" * 18), Decimal(2**53 + 1), None], pa.decimal128(18, 0)),
        "large": pa.array([Decimal("-1E-18"), Decimal("9" * 20 + "." + "9" * 18), None], pa.decimal128(38, 18)),
        "string": ["", "😀" * 40, None],
        "binary": [b"", b"\xff\x00", None],
        "date": [dt.date(1, 1, 1), dt.date(9999, 12, 31), None],
        "timestamp": pa.array([-1, 1_767_225_600_000_001, None], UTC),
        "struct": [{"a": 1, "b": {"c": "x"}}, {"a": None, "b": None}, None],
        "array": [[[1, None], [], None], [], None],
        "map": pa.array(
            [[("k", [1.5, float("nan")]), ("l", None)], [], None], pa.map_(pa.string(), pa.list_(pa.float64()))
        ),
    }
)


def compact_to(table, expected, *flags):
    cli.run("compact", table, "--verify", *flags)
    assert log.our_files(table) == log.live_files(table)
    assert_same_rows(delta_rs_rows(table), expected)
    assert_true_statistics(table, log.live_files(table))


@pytest.mark.parametrize("odd", [float("inf"), float("nan")])
def test_every_type_as_delta_rs_writes_it(table, odd):
    data = EVERY_TYPE.append_column("ntz", pa.array([-1, 1_767_225_600_000_001, None], pa.timestamp("us")))
    data = data.append_column("odd", pa.array([odd, 1e308, None]))
    for _ in range(2):
        write_deltalake(table, data, mode="append")
    by_duckdb = duckdb_rows(table)
    compact_to(table, comparable(data) * 2)
    assert_same_rows(duckdb_rows(table), by_duckdb)


@pytest.mark.parametrize(
    "options",
    [
        *({"compression": codec} for codec in ("none", "gzip", "brotli", "lz4", "zstd")),
        {"data_page_version": "2.0"},
        {"use_dictionary": False},
        {"use_deprecated_int96_timestamps": True},
        {"store_decimal_as_integer": True},
        {"use_compliant_nested_type": False},
        {"write_statistics": False},
        {"write_page_checksum": True},
        {"row_group_size": 1},
        {"store_schema": True},
        {
            "use_dictionary": False,
            "column_encoding": {
                "long": "DELTA_BINARY_PACKED",
                "string": "DELTA_BYTE_ARRAY",
                "binary": "DELTA_LENGTH_BYTE_ARRAY",
                "double": "BYTE_STREAM_SPLIT",
                "boolean": "RLE",
            },
        },
    ],
    ids=lambda options: "{}={}".format(*next(iter(options.items()))),
)
def test_files_from_differently_configured_writers_merge(table, options):
    tables.append(tables.create(table, EVERY_TYPE.schema), [EVERY_TYPE])
    tables.append(table, [EVERY_TYPE], **options)
    compact_to(table, comparable(EVERY_TYPE) * 2)


@pytest.mark.parametrize("unit", ["ms", "ns"])
def test_timestamps_in_other_units_become_microseconds(table, unit):
    data = pa.table({"at": pa.array([-1_000, 1_767_225_600_001_000], UTC)})
    tables.append(tables.create(table, data.schema), [data, data.cast(pa.schema({"at": pa.timestamp(unit, "UTC")}))])
    compact_to(table, comparable(data) * 2)


@pytest.mark.parametrize(
    "values",
    [
        pa.array(["a b", "a+b", "a%20b", "a/b", "a=b", "a:b", "é😀", "..", "#?&", "'\"\\", "A B", None]),
        pa.array([-1, 0, 2**63 - 1, None]),
        pa.array([True, False, None]),
        pa.array([1.5, -1e10]),
        pa.array([Decimal("1.50"), Decimal("0.00")]),
        pa.array([dt.date(1969, 12, 31), None]),
        pa.array([1_767_225_600_000_001, 0], UTC),
    ],
    ids=lambda values: str(values.type),
)
def test_partition_values_as_delta_rs_writes_them(table, values):
    for _ in range(2):
        write_deltalake(table, pa.table({"p": values, "id": range(len(values))}), mode="append", partition_by="p")
    rows, spellings = delta_rs_rows(table), {file["partitionValues"]["p"] for file in log.live_files(table)}

    compact_to(table, rows)
    cli.run("vacuum", table, *cli.NO_RETENTION)

    assert {file["partitionValues"]["p"] for file in log.live_files(table)} == spellings
    assert len(list(table.glob("*/*.parquet"))) == len(list(table.glob("p=*"))) == len(values)
    assert_same_rows(delta_rs_rows(table), rows)


def test_partition_values_come_from_the_log_and_keep_their_spelling(table):
    tables.create(table, tables.EVENTS, ["day"])
    # The protocol makes an empty value null, but readers disagree, so the two are not merged.
    for value in ("", None):
        files = [tables.write_file(table, part, {"day": "misleading"}) for part in tables.events(2)]
        tables.commit(table, [{"add": {**file, "partitionValues": {"day": value}}} for file in files])

    compact_to(table, delta_rs_rows(table))

    assert tables.files_per_day(table) == {"": 1, None: 1}


def test_a_partition_value_too_long_for_a_folder_name(table):
    tables.create(table, tables.EVENTS, ["day"])
    files = [tables.write_file(table, part) for part in tables.events(2)]
    tables.commit(table, [{"add": {**file, "partitionValues": {"day": "é/" * 600}}} for file in files])
    compact_to(table, delta_rs_rows(table))


def test_a_schema_that_grew_under_delta_rs(table):
    for row in [{"id": 1, "s": {"a": 1}}, {"id": 2, "s": {"a": 2, "b": "x"}}, {"id": 3, "tags": ["y"]}]:
        write_deltalake(table, pa.Table.from_pylist([row]), mode="append", schema_mode="merge")
    compact_to(table, delta_rs_rows(table))


def test_fields_missing_reordered_extra_or_in_another_case_at_any_depth(table):
    def rows(*values):
        return pa.Table.from_pylist(list(values))

    full = {"id": 1, "s": {"a": 1, "b": {"c": 2, "d": 3}}, "list": [{"x": 4, "y": 5}]}
    shuffled = {"list": [{"Y": 5, "x": 4}], "S": {"b": {"d": 3, "C": 2}, "a": 1, "dropped": 9}, "ID": 1, "dropped": 9}
    sparse = {"s": {"b": {"d": 3}}, "list": [{"y": 5}]}
    filled = {"id": None, "s": {"a": None, "b": {"c": None, "d": 3}}, "list": [{"x": None, "y": 5}]}
    empty = dict.fromkeys(full)
    tables.append(tables.create(table, rows(full).schema), map(rows, [full, shuffled, sparse, {"dropped": 9}]))
    compact_to(table, comparable(rows(full, full, filled, empty)))


def test_absolute_and_oddly_escaped_paths_are_removed_as_they_were_spelled(table):
    tables.create(table, tables.EVENTS)
    files = [tables.write_file(table, part) for part in tables.events(4)]
    names = ["a b+c.parquet", "d+e.parquet", "f.parquet", "g.parquet"]
    spellings = ["a%20b+c.parquet", "d%2Be.parquet", (table / "f.parquet").as_uri(), f"file:{table}/g.parquet"]
    for file, name in zip(files, names, strict=True):
        log.data_path(table, file).rename(table / name)
    tables.commit(table, [{"add": {**file, "path": path}} for file, path in zip(files, spellings, strict=True)])

    compact_to(table, comparable(pa.concat_tables(tables.events(4))))

    assert {file["path"] for file in log.of_kind(log.read_commit(table), "remove")} == set(spellings)


@pytest.mark.parametrize(
    ("properties", "columns"),
    [
        ({}, {f"c{i}" for i in range(32)}),
        ({"delta.dataSkippingNumIndexedCols": "2"}, {"c0", "c1"}),
        ({"delta.dataSkippingNumIndexedCols": "0"}, set()),
        ({"delta.dataSkippingNumIndexedCols": "-1"}, {f"c{i}" for i in range(40)}),
        ({"delta.dataSkippingStatsColumns": "C39, `c3`", "delta.dataSkippingNumIndexedCols": "1"}, {"c3", "c39"}),
    ],
)
def test_statistics_cover_the_columns_that_the_table_asks_for(table, properties, columns):
    data = pa.table({f"c{i}": [i, i + 1] for i in range(40)})
    tables.append(tables.create(table, data.schema, properties=properties), [data, data])
    compact_to(table, comparable(data) * 2)
    assert set(json.loads(log.live_files(table)[0]["stats"]).get("minValues", {})) == columns


def test_wrong_statistics_in_the_inputs_are_not_inherited(table):
    tables.create(table, tables.EVENTS)
    lie = json.dumps({"numRecords": 20, "minValues": {"id": 5}, "maxValues": {"id": 6}, "nullCount": {"id": 20}})
    tables.commit(table, [{"add": {**tables.write_file(table, part), "stats": lie}} for part in tables.events(2)])
    compact_to(table, comparable(pa.concat_tables(tables.events(2))))


@pytest.mark.parametrize("feature", ["collations", "columnMappingUsageTracking", "icebergWriterCompatV1"])
def test_writer_features_that_ask_nothing_of_a_rewrite(table, feature):
    rows = delta_rs_rows(tables.small_files(table))
    tables.commit(table, [{"protocol": {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": [feature]}}])
    compact_to(table, rows)


def test_a_required_column_may_be_optional_in_a_file(table):
    schema = pa.schema([pa.field("id", pa.int64(), nullable=False)])
    tables.append(tables.create(table, schema), [pa.table({"id": [1]}), pa.table({"id": [2]}, schema)])
    compact_to(table, [{"id": 1}, {"id": 2}])
