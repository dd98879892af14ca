"""Older releases of delta-rs read our files and checkpoints wherever they could read the table before."""

import functools

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from support import cli, encoded_tables
from support.corpus import (
    INDEX,
    MAINTAINED,
    keep_only_the_checkpoint,
    maintain_with_a_checkpoint,
    orderable_columns,
    writable_copy,
)
from support.old_readers import RELEASES, ReaderError
from support.paths import PUBLIC_TABLES
from support.readers import assert_same_rows, comparable

READERS = {f"{release} {way}": getattr(release, way) for release in RELEASES for way in ("query", "scan")}
# Its INT96 timestamps of the year 9999 overflow in these readers, which return other dates and no error.
MISREAD = "table_with_edge_timestamps"


@functools.cache
def rows_before(name):
    """By each reader that can read the untouched table."""
    seen = {}
    for reader, read in READERS.items():
        try:
            rows = read(PUBLIC_TABLES / name)
        except ReaderError:
            continue
        # One that ignores deletion vectors returns too many.
        if len(rows) == int(INDEX[name]["live_rows"]) and name != MISREAD:
            seen[reader] = rows
    return seen


def lookups(data):
    """A filter for the least and for the greatest value of each flat column."""
    for name, column in zip(data.column_names, data.columns, strict=True):
        if pa.types.is_nested(column.type) or column.null_count == len(column):
            continue
        for value in pc.min_max(column).as_py().values():
            yield [(name, "=", value)]


@functools.cache
def matches_before(name):
    """The release, filter and number of rows of each lookup that works on the untouched table."""
    found = []
    for release in RELEASES:
        if f"{release} scan" not in rows_before(name):
            continue
        for filters in lookups(release.scan_arrow(PUBLIC_TABLES / name)):
            try:
                count = release.scan_arrow(PUBLIC_TABLES / name, filters).num_rows
            except ReaderError:
                continue
            found.append((release, filters, count))
    return found


def assert_still_readable(table):
    for reader, rows in rows_before(table.name).items():
        print("reading with", reader)
        assert_same_rows(READERS[reader](table), rows)


def assert_lookups_lose_no_row(table):
    for release, filters, count in matches_before(table.name):
        # More is no fault: some of the inputs have bounds that hide rows from these readers.
        assert release.scan_arrow(table, filters).num_rows >= count, (release, filters)


@pytest.mark.parametrize("reader", READERS)
def test_each_reader_can_read_many_of_the_tables(reader):
    """Or else a broken installation would pass every other test here."""
    assert sum(reader in rows_before(name) for name in MAINTAINED) >= 15


@pytest.mark.parametrize("name", MAINTAINED)
def test_our_files(name, tmp_path):
    table = writable_copy(name, tmp_path)

    assert cli.report("compact", table)["outcome"] == "committed"

    assert_still_readable(table)
    assert_lookups_lose_no_row(table)


@pytest.mark.parametrize("name", MAINTAINED)
def test_our_checkpoint_of_the_files_as_we_found_them(name, tmp_path):
    table = writable_copy(name, tmp_path)

    assert maintain_with_a_checkpoint(table, *cli.UPKEEP_ONLY)["commits"] == 0

    keep_only_the_checkpoint(table)
    assert_still_readable(table)
    assert_lookups_lose_no_row(table)


@pytest.mark.parametrize("layout", [None, "--zorder", "--vorder"])
@pytest.mark.parametrize("name", MAINTAINED)
def test_our_checkpoint_of_our_files(name, layout, tmp_path):
    table = writable_copy(name, tmp_path)
    flags = [layout] if layout else []
    if layout == "--zorder":
        flags.append(",".join(orderable_columns(table)[-3:]) or "none")

    assert maintain_with_a_checkpoint(table, *cli.NO_SETTLING, *flags)["outcome"] == "committed"

    keep_only_the_checkpoint(table)
    assert_still_readable(table)


@pytest.mark.parametrize("flags", [[], ["--sort", "kind"], ["--vorder"]], ids=" ".join)
def test_pages_that_were_carried_over_among_new_ones(tmp_path, flags):
    table = tmp_path / "table"
    rows = comparable(encoded_tables.write_mixed(table))

    assert cli.report("compact", table, *flags)["files_added"] == 1

    for read in READERS.values():
        assert_same_rows(read(table), rows)
