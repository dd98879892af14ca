"""Every codec and encoding is read and written without Arrow, and outside readers find the same rows."""

import pyarrow.parquet as pq
import pytest

from support import cli, encoded_tables, log
from support.readers import assert_same_rows, comparable, delta_rs_rows, duckdb_rows
from support.statistics import assert_true_statistics


def compact_and_check(table, rows, *flags):
    done = cli.report("compact", table, *flags)
    (output,) = log.live_files(table)
    for found in delta_rs_rows(table), duckdb_rows(table), comparable(pq.read_table(log.data_path(table, output))):
        assert_same_rows(found, comparable(rows))
    assert_true_statistics(table, [output])
    return done


@pytest.mark.parametrize("writer", encoded_tables.WRITERS)
def test_each_writers_files_are_merged_by_pages(table, writer):
    done = compact_and_check(table, encoded_tables.write(table, writer, writer))
    assert done["column_chunks"]["decoded"] == 0


@pytest.mark.parametrize("codec", ["zstd", "snappy", "gzip", "lz4", "brotli", "none"])
def test_all_of_them_together_become_each_codec(table, codec):
    done = compact_and_check(table, encoded_tables.write_mixed(table), "--compression", codec)
    assert done["column_chunks"]["decoded"] == 0


@pytest.mark.parametrize("flags", [["--sort", "kind,text"], ["--zorder", "n,x"], ["--vorder"]], ids=" ".join)
def test_all_of_them_together_are_laid_out(table, flags):
    compact_and_check(table, encoded_tables.write_mixed(table), *flags)
