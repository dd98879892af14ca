"""A column that had bounds keeps them. delta-rs 0.25 on pyarrow 18 skips a file that has none for a filtered column."""

import datetime as dt
import json

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from support import cli, log, tables
from support.old_readers import RELEASES
from support.readers import delta_rs_rows
from support.statistics import assert_true_statistics, bounded_columns

LAST_MOMENT = dt.datetime(9999, 12, 31, 23, 59, 59, 999_999)
YEAR_2020 = dt.datetime(2020, 1, 1)
YEAR_3000 = dt.datetime(3000, 1, 1)
UTC = pa.timestamp("us", "UTC")

layouts = pytest.mark.parametrize("flags", [[], ["--sort", "id"], ["--vorder"]], ids=["merge", "sort", "vorder"])


def assert_found(table, condition, rows):
    for release in RELEASES:
        assert len(release.scan(table, [condition])) == rows, (release, condition)


def compact_keeping_bounds(table, *flags):
    before = set.intersection(*map(bounded_columns, log.live_files(table)))

    cli.run("compact", table, "--verify", *flags)

    (output,) = log.live_files(table)
    assert bounded_columns(output) >= before
    assert_true_statistics(table, [output])
    return output


@pytest.mark.parametrize(
    "condition",
    [("flag", "=", True), ("flag", "=", False), ("until", ">", YEAR_3000.replace(tzinfo=dt.UTC))],
    ids=["true", "false", "end-of-9999"],
)
def test_old_readers_find_what_they_found_before(table, condition):
    tables.sample("bounds-that-old-readers-need", table)
    assert_found(table, condition, 1)

    cli.run("compact", table, "--verify")

    assert_found(table, condition, 1)
    assert_true_statistics(table, log.live_files(table))


# A column's two values, and a condition that only the second meets.
EDGES = {
    "boolean": (pa.array([False, True]), ("=", True)),
    "last-timestamp": (pa.array([YEAR_2020, LAST_MOMENT], UTC), (">", YEAR_3000.replace(tzinfo=dt.UTC))),
    "last-timestamp-ntz": (pa.array([YEAR_2020, LAST_MOMENT]), (">", YEAR_3000)),
    "first-timestamp": (pa.array([YEAR_3000, dt.datetime.min], UTC), ("<", YEAR_2020.replace(tzinfo=dt.UTC))),
    "last-date": (pa.array([YEAR_2020.date(), dt.date.max]), (">", YEAR_3000.date())),
    "long-string": (pa.array(["a", "z" * 50]), ("=", "z" * 50)),
    # No prefix of it can be raised to make a shorter maximum.
    "last-string": (pa.array(["a", "\U0010ffff" * 15 + "a"]), (">", "z")),
    "long-last-string": (pa.array(["a", "\U0010ffff" * 40]), (">", "z")),
}


@layouts
@pytest.mark.parametrize("edge", EDGES)
def test_values_at_the_edge_of_their_type(table, edge, flags):
    values, (operator, operand) = EDGES[edge]
    for row in range(2):
        write_deltalake(table, pa.table({"id": [row], "c": values[row : row + 1]}), mode="append")
    assert_found(table, ("c", operator, operand), 1)

    compact_keeping_bounds(table, *flags)

    assert_found(table, ("c", operator, operand), 1)


@pytest.mark.parametrize("rows", [3, 120_000], ids=["small", "large-enough-to-copy"])
def test_booleans_at_any_depth(table, rows):
    def repeated(*values):
        return pa.array(list(values) * (rows // 3), pa.bool_())

    columns = {
        "yes": repeated(True, True, None),
        "no": repeated(False, None, False),
        "both": repeated(True, False, None),
        "neither": repeated(None, None, None),
    }
    data = pa.table({**columns, "s": pa.StructArray.from_arrays(columns.values(), list(columns))})
    data = data.append_column("noise", tables.events(1, rows)[0]["noise"])
    tables.append(tables.create(table, data.schema), [data, data], compression="zstd")

    stats = json.loads(compact_keeping_bounds(table)["stats"])

    assert stats["minValues"]["s"] == {"yes": True, "no": False, "both": False}
    assert stats["maxValues"]["s"] == {"yes": True, "no": False, "both": True}
    assert_found(table, ("no", "=", False), 4 * rows // 3)


@layouts
def test_a_column_behind_a_struct_of_forty_fields(table, flags):
    # delta-rs counts 32 top-level columns where Spark counts 32 leaves.
    for row in range(2):
        wide = {f"f{number}": row for number in range(40)}
        write_deltalake(table, pa.Table.from_pylist([{"id": row, "wide": wide, "last": row}]), mode="append")
    assert all(("last",) in bounded_columns(file) for file in log.live_files(table))

    compact_keeping_bounds(table, *flags)

    assert_found(table, ("last", "=", 1), 1)


def forty_columns_with_bounds(table, properties=None):
    """Two files, by a writer that gives every column bounds."""
    names = [f"c{number}" for number in range(40)]
    tables.create(table, pa.schema(dict.fromkeys(names, pa.int64())), properties=properties)
    for value in range(2):
        row = dict.fromkeys(names, value)
        file = tables.write_file(table, pa.Table.from_pylist([row]))
        stats = {"numRecords": 1, "minValues": row, "maxValues": row, "nullCount": dict.fromkeys(names, 0)}
        tables.commit(table, [{"add": {**file, "stats": json.dumps(stats)}}])
    return table


def test_columns_past_the_32nd_keep_their_bounds_through_a_second_merge(table):
    compact_keeping_bounds(forty_columns_with_bounds(table))
    compact_keeping_bounds(table, "--all")
    assert_found(table, ("c39", "=", 1), 1)


def test_bounds_are_computed_for_the_inputs_that_had_none(table):
    forty_columns_with_bounds(table)
    tables.append(table, [pa.table({"c39": [-5, 70]})])

    stats = json.loads(compact_keeping_bounds(table)["stats"])

    assert (stats["minValues"]["c39"], stats["maxValues"]["c39"]) == (-5, 70)


STRUCT_STATS_ONLY = {"delta.checkpoint.writeStatsAsJson": "false", "delta.checkpoint.writeStatsAsStruct": "true"}


def checkpoint_without_compacting(table):
    log.make_checkpoint_due(table)
    done = cli.report("maintain", table, "--auto", "--min-files", "1000", "--cold-after", "36500d")
    log.drop_log_before(table, done["log"]["checkpoint"])


@pytest.mark.parametrize("properties", [{}, STRUCT_STATS_ONLY], ids=["json", "struct"])
def test_a_checkpoint_keeps_the_bounds_of_booleans_and_of_the_year_9999(table, properties):
    tables.set_properties(tables.sample("bounds-that-old-readers-need", table), properties)

    checkpoint_without_compacting(table)

    assert [bounded_columns(file) for file in log.live_files(table)] == [{("flag",), ("until",)}] * 2
    assert len(delta_rs_rows(table, where="flag")) == 1


@pytest.mark.parametrize("properties", [{}, STRUCT_STATS_ONLY], ids=["json", "struct"])
def test_a_checkpoint_keeps_bounds_past_the_32nd_column(table, properties):
    checkpoint_without_compacting(forty_columns_with_bounds(table, properties))

    assert [len(bounded_columns(file)) for file in log.live_files(table)] == [40, 40]
    compact_keeping_bounds(table)
