"""A NOT NULL field is written as required at every depth, since delta-rs 1.4 to 1.6 refuse it otherwise."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import cli, log, tables
from support.old_readers import DELTA_RS_1_6, RELEASES
from support.readers import assert_same_rows, comparable, delta_rs_rows, duckdb_rows

LONG = pa.int64()

layouts = pytest.mark.parametrize("flags", [[], ["--sort", "id"], ["--vorder"]], ids=["merge", "sort", "vorder"])


def required(name, kind=LONG):
    return pa.field(name, kind, nullable=False)


def array_of(kind):
    return pa.list_(required("element", kind))


def map_of(kind):
    return pa.map_(pa.string(), required("value", kind))


PAIR = pa.struct([required("a"), required("b")])
ONE_PAIR = {"a": 1, "b": 2}

# The type of column `c`, and its values. A null parent is no null in the field below it.
SHAPES = {
    "struct": (PAIR, [ONE_PAIR, None]),
    "struct-in-struct": (pa.struct([required("s", PAIR), ("t", PAIR)]), [{"s": ONE_PAIR, "t": None}, None]),
    "array": (array_of(LONG), [[1, 2], [], None]),
    "array-in-array": (array_of(array_of(LONG)), [[[1], []], [], None]),
    "struct-in-array": (pa.list_(pa.field("element", PAIR)), [[ONE_PAIR, None], [], None]),
    "map": (map_of(LONG), [[("k", 1)], [], None]),
    "struct-in-map": (map_of(PAIR), [[("k", ONE_PAIR)], [], None]),
    "all-in-one": (pa.struct([required("m", map_of(array_of(PAIR)))]), [{"m": [("k", [ONE_PAIR])]}, None]),
}


def all_optional(kind):
    """The type as Spark writes it."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, all_optional(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, all_optional(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(pa.field("element", all_optional(kind.value_type)))
    return kind


def part(kind, values):
    return pa.table({"id": pa.array(range(len(values)), LONG), "c": pa.array(values, kind)})


def read(table, file):
    return pq.ParquetFile(log.data_path(table, file)).read()


def assert_written_as(data, kind):
    assert tables.delta_type(data["c"].type) == tables.delta_type(kind)


def test_delta_rs_1_6_can_still_read_and_change_the_table(table):
    rows = delta_rs_rows(tables.sample("not-null-struct-field", table))

    assert cli.report("compact", table, "--verify")["files_removed"] == 2

    for release in RELEASES:
        assert_same_rows(release.query(table), rows)
        assert_same_rows(release.scan(table), rows)
    DELTA_RS_1_6.delete(table, "id = 2")
    assert_same_rows(delta_rs_rows(table), [row for row in rows if row["id"] != 2])


@layouts
@pytest.mark.parametrize("inputs", ["required", "optional"])
@pytest.mark.parametrize("shape", SHAPES)
def test_required_wherever_the_schema_says_so(table, shape, inputs, flags):
    kind, values = SHAPES[shape]
    data = part(kind, values)
    stored = data if inputs == "required" else part(all_optional(kind), values)
    tables.append(tables.create(table, data.schema), [stored, stored])
    expected = comparable(data) * 2

    cli.run("compact", table, "--verify", *flags)

    (output,) = log.live_files(table)
    assert_written_as(read(table, output), kind)
    assert_same_rows(delta_rs_rows(table), expected)
    assert_same_rows(duckdb_rows(table), expected)
    assert_same_rows(DELTA_RS_1_6.query(table), expected)


# How a pair sits in column `c`: its type, and its value.
HOLDERS = {
    "struct": (lambda pair: pair, lambda pair: pair),
    "array": (array_of, lambda pair: [pair]),
    "map": (map_of, lambda pair: [("k", pair)]),
}


@layouts
@pytest.mark.parametrize("holder", HOLDERS)
def test_only_the_field_that_holds_nulls_is_optional_and_only_in_that_merge(table, holder, flags):
    type_of, value_of = HOLDERS[holder]
    declared = type_of(PAIR)
    clean = part(all_optional(declared), [value_of(ONE_PAIR), None])
    broken = part(all_optional(declared), [value_of({"a": 3, "b": None})])
    tables.create(table, part(declared, []).schema, ["day"])
    # The null comes last, so it is met after the output has been begun.
    tables.append(table, [clean, clean, broken], {"day": "broken"})
    tables.append(table, [clean, clean], {"day": "clean"})

    cli.run("compact", table, "--verify", *flags)

    assert tables.files_per_day(table) == {"broken": 1, "clean": 1}
    outputs = {file["partitionValues"]["day"]: read(table, file) for file in log.live_files(table)}
    assert_written_as(outputs["clean"], declared)
    assert_written_as(outputs["broken"], type_of(pa.struct([required("a"), ("b", LONG)])))
    assert_same_rows(comparable(outputs["broken"]), comparable(pa.concat_tables([clean, clean, broken])))


@pytest.mark.parametrize(
    ("declared", "stored", "values"),
    [
        (array_of(PAIR), pa.list_(pa.field("element", PAIR)), [[ONE_PAIR, None]]),
        (map_of(PAIR), pa.map_(pa.string(), PAIR), [[("k", ONE_PAIR), ("l", None)]]),
        (pa.struct([required("s", PAIR)]), pa.struct([("s", PAIR)]), [{"s": ONE_PAIR}, {"s": None}]),
    ],
    ids=["element", "value", "struct"],
)
def test_a_parent_that_holds_nulls_leaves_its_fields_required(table, declared, stored, values):
    data = part(stored, values)
    tables.append(tables.create(table, part(declared, []).schema), [data, data])

    cli.run("compact", table, "--verify")

    (output,) = log.live_files(table)
    assert_written_as(read(table, output), stored)
    assert_same_rows(comparable(read(table, output)), comparable(data) * 2)


def test_a_field_that_an_older_file_lacks_is_optional(table):
    older = part(pa.struct([required("a")]), [{"a": 3}])
    newer = part(PAIR, [ONE_PAIR])
    tables.append(tables.create(table, newer.schema), [newer, older])

    cli.run("compact", table, "--verify")

    (output,) = log.live_files(table)
    assert_written_as(read(table, output), pa.struct([required("a"), ("b", LONG)]))
    assert read(table, output)["c"].to_pylist() == [ONE_PAIR, {"a": 3, "b": None}]
