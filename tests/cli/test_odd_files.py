"""Parquet files whose headers, footer or logged size are wrong in ways that other readers put up with."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import cli, log, tables
from support.readers import assert_same_rows, delta_rs_rows, duckdb_rows

TEN_ROWS = pa.table({"x": range(10)})
TWENTY_ROWS = [{"x": x} for x in range(10)] * 2

layouts = pytest.mark.parametrize("flags", [[], ["--sort", "id"], ["--vorder"]], ids=["merge", "sort", "vorder"])


def compact_to_twenty_rows(table):
    done = cli.report("compact", table, "--verify")
    assert (done["files_removed"], done["files_added"], done["rows"]) == (2, 1, 20)
    assert_same_rows(delta_rs_rows(table), TWENTY_ROWS)
    assert_same_rows(duckdb_rows(table), TWENTY_ROWS)
    return done


def assert_merged_truly_or_left(table, ids, *flags):
    inputs = log.live_files(table)

    done = cli.report("compact", table, "--verify", *flags, status=None)

    assert "error" not in done
    if done["commits"]:
        (output,) = log.live_files(table)
        assert sorted(pq.read_table(log.data_path(table, output))["id"].to_pylist()) == sorted(ids)
    else:
        assert done["outcome"] == "failed"
        named = {failure["file"].rsplit("/")[-1] for failure in done["failures"]}
        assert named == {file["path"] for file in inputs}
        assert log.live_files(table) == inputs
        assert not list(table.glob("dredger-*"))


@layouts
def test_compressed_pages_that_pyarrow_2_marked_as_raw(table, flags):
    tables.sample("compressed-pages-marked-raw", table)
    assert_merged_truly_or_left(table, [42, 1234567890123, 7777777777777, 99887766554433], *flags)


def mark_as_raw(pages, footer):
    # In a V2 page header: no bytes of repetition levels, then `is_compressed`, then the statistics.
    return pages.replace(b"\x15\x00\x11\x1c", b"\x15\x00\x12\x1c"), footer


@pytest.mark.parametrize("rows", [1_000, 120_000], ids=["small", "large-enough-to-copy"])
@pytest.mark.parametrize("codec", ["snappy", "zstd"])
def test_compressed_pages_marked_as_raw_at_any_size(table, codec, rows):
    ids = np.arange(rows)
    data = pa.table({"id": ids})
    tables.create(table, data.schema)
    for _ in range(2):
        tables.append_edited(table, data, mark_as_raw, compression=codec, data_page_version="2.0", use_dictionary=False)

    assert_merged_truly_or_left(table, ids.tolist() * 2, "--compression", codec)


@layouts
def test_a_compressed_page_in_a_chunk_marked_as_uncompressed(table, flags):
    def mark_chunk(pages, footer):
        # The column's path, then its codec.
        return pages, footer.replace(b"\x02id\x15\x02", b"\x02id\x15\x00")

    # These grow under Snappy, so the page holds enough bytes to be misread as plain values.
    schema = pa.schema([pa.field("id", pa.int64(), nullable=False)])
    data = pa.table({"id": tables.events(1)[0]["noise"]}, schema)
    tables.create(table, data.schema)
    for _ in range(2):
        tables.append_edited(table, data, mark_chunk, use_dictionary=False)

    assert_merged_truly_or_left(table, data["id"].to_pylist() * 2, *flags)


def test_a_footer_that_counts_no_rows(table):
    compact_to_twenty_rows(tables.sample("footer-row-count-zero", table))


@pytest.mark.parametrize("claimed", [3, 50])
def test_the_row_groups_decide_how_many_rows_there_are(table, claimed):
    def miscount(pages, footer):
        # The file's row count as a zigzag integer, then the list of two row groups.
        return pages, footer.replace(b"\x16\x14\x19\x2c", bytes([0x16, 2 * claimed, 0x19, 0x2C]), 1)

    tables.create(table, TEN_ROWS.schema)
    for _ in range(2):
        tables.append_edited(table, TEN_ROWS, miscount, row_group_size=5)

    compact_to_twenty_rows(table)


def test_a_private_field_in_the_metadata_of_a_column(table):
    compact_to_twenty_rows(tables.sample("private-footer-field", table))


# In Thrift's compact form: the type, the field's id as a zigzag integer, and the value.
PRIVATE_FIELDS = {
    "a-number-for-the-signing-key": b"\x05\x12\x54",
    "text-for-the-key-value-list": b"\x08\x0a\x03abc",
    "a-struct-with-an-unknown-id": b"\x0c\xc8\x01\x15\x02\x00",
}


@pytest.mark.parametrize("field", PRIVATE_FIELDS)
def test_a_private_field_at_the_end_of_the_footer(table, field):
    def extend(pages, footer):
        return pages, footer[:-1] + PRIVATE_FIELDS[field] + b"\x00"

    tables.create(table, TEN_ROWS.schema)
    for _ in range(2):
        file = tables.append_edited(table, TEN_ROWS, extend)
    assert pq.read_table(log.data_path(table, file)) == TEN_ROWS

    compact_to_twenty_rows(table)


def test_a_logged_size_that_is_too_large(table):
    inputs = log.live_files(tables.sample("logged-size-too-large", table))

    done = compact_to_twenty_rows(table)

    assert any(file["path"] in warning for file in inputs for warning in done["warnings"])


@pytest.mark.parametrize("excess", [1, 10_000_000])
@pytest.mark.parametrize("rows", [10, 200_000])
def test_the_real_size_is_used_however_much_more_the_log_says(table, rows, excess):
    parts = tables.events(2, rows)
    tables.create(table, tables.EVENTS)
    right, wrong = (tables.write_file(table, part) for part in parts)
    wrong["size"] += excess
    tables.commit(table, [{"add": right}, {"add": wrong}])

    done = cli.report("compact", table, "--verify")

    (output,) = log.live_files(table)
    assert pq.read_table(log.data_path(table, output)) == pa.concat_tables(parts)
    assert wrong["path"] in " ".join(done["warnings"])
