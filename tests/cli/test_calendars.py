"""Files in the legacy calendar are merged where it agrees with the proleptic one, and left alone elsewhere."""

import datetime as dt

import pyarrow as pa
import pytest

from support import cli, log, tables
from support.readers import assert_same_rows, delta_rs_rows

UTC = pa.timestamp("us", "UTC")

LEGACY_MARKS = {
    "spark-3": {"org.apache.spark.version": "3.2.1", "org.apache.spark.legacyDateTime": ""},
    "spark-2": {"org.apache.spark.version": "2.4.8"},
    "hive": {"writer.date.proleptic": "false"},
}
PROLEPTIC_MARKS = {"spark-3": {"org.apache.spark.version": "3.2.1"}, "hive": {"writer.date.proleptic": "true"}}

SAFE = {
    "first-gregorian-date": pa.array([dt.date(1582, 10, 15), None]),
    "date-in-array": pa.array([[dt.date(1753, 1, 1)], None]),
    "timestamp-of-1900": pa.array([dt.datetime(1900, 1, 1), None], UTC),
}
UNSAFE = {
    "day-before-gregorian": pa.array([dt.date(2024, 1, 1), dt.date(1582, 10, 14)]),
    "date-in-struct": pa.array([{"d": dt.date(1000, 1, 1)}]),
    "date-as-map-key": pa.array([[(dt.date(1000, 1, 1), 1)]], pa.map_(pa.date32(), pa.int64())),
    # Time zones had other offsets then, so timestamps differ for longer than dates do.
    "timestamp-of-1899": pa.array([dt.datetime(1899, 12, 31, 23, 59, 59)], UTC),
}


def two_plain_files_and_a_marked_one(table, values, mark):
    data = pa.table({"c": values})
    tables.append(tables.create(table, data.schema), [data, data])
    (marked,) = tables.append(table, [data.replace_schema_metadata(mark)], store_schema=True)
    return marked


def assert_all_merged(table):
    rows = delta_rs_rows(table)

    done = cli.report("compact", table, "--verify")

    assert (done["files_after"], done["warnings"]) == (1, [])
    assert_same_rows(delta_rs_rows(table), rows)


def test_the_least_date_of_sql_server_is_safe(table):
    assert_all_merged(tables.sample("legacy-mark-on-safe-dates", table))


@pytest.mark.parametrize("values", SAFE)
@pytest.mark.parametrize("mark", LEGACY_MARKS)
def test_values_on_which_the_calendars_agree_are_merged(table, mark, values):
    two_plain_files_and_a_marked_one(table, SAFE[values], LEGACY_MARKS[mark])
    assert_all_merged(table)


@pytest.mark.parametrize("values", UNSAFE)
@pytest.mark.parametrize("mark", LEGACY_MARKS)
def test_values_that_would_shift_are_left_alone(table, mark, values):
    marked = two_plain_files_and_a_marked_one(table, UNSAFE[values], LEGACY_MARKS[mark])

    done = cli.report("compact", table)

    assert done["files_removed"] == 2
    assert marked in log.live_files(table)
    (warning,) = done["warnings"]
    assert marked["path"] in warning and "calendar" in warning


@pytest.mark.parametrize("mark", PROLEPTIC_MARKS)
def test_ancient_dates_in_the_proleptic_calendar_are_merged(table, mark):
    two_plain_files_and_a_marked_one(table, UNSAFE["date-in-struct"], PROLEPTIC_MARKS[mark])
    assert_all_merged(table)
