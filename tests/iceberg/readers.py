"""PyIceberg and DuckDB, reading one metadata file into comparable rows."""

import functools
import multiprocessing
import threading
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

import duckdb
from pyiceberg.table import StaticTable

from iceberg.state import State, plain
from support.iceberg_tools import pyiceberg_properties, site_packages
from support.readers import Rows, comparable, duckdb_with

ONE_SCAN_AT_A_TIME = threading.Lock()


def pyiceberg_rows(state: State, snapshot: int | None = None) -> Rows:
    table = StaticTable.from_metadata(state.path, pyiceberg_properties(state.storage.aws.url))
    return comparable(table.scan(snapshot_id=snapshot).to_arrow())


@functools.cache
def duckdb_connection(s3: str) -> duckdb.DuckDBPyConnection:
    connection = duckdb_with(site_packages("iceberg"), "avro", "httpfs", "iceberg", threads=1)
    connection.execute(
        "create secret (type s3, key_id 'test', secret 'test', region 'us-east-1', url_style 'path', use_ssl false,"
        f" endpoint '{s3.removeprefix('http://')}')"
    )
    return connection


def duckdb_scan(s3: str, path: str) -> Rows:
    codec = ", metadata_compression_codec = 'gzip'" if path.endswith(".gz.metadata.json") else ""
    query = f"select columns(*)::varchar from iceberg_scan('{plain(path)}'{codec})"
    return comparable(duckdb_connection(s3).sql(query).to_arrow_table())


@functools.cache
def duckdb_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def duckdb_rows(state: State) -> Rows:
    """In another process, which is replaced after a failure: some valid tables crash DuckDB."""
    with ONE_SCAN_AT_A_TIME:
        try:
            return duckdb_process().submit(duckdb_scan, state.storage.aws.url, state.path).result()
        except (BrokenProcessPool, duckdb.InternalException, duckdb.FatalException):
            duckdb_process().shutdown()
            duckdb_process.cache_clear()
            raise


READERS: dict[str, Callable[[State], Rows]] = {"pyiceberg": pyiceberg_rows, "duckdb": duckdb_rows}


def ids_by_reader(state: State) -> dict[str, list[int]]:
    return {name: sorted(int(row["id"]) for row in read(state)) for name, read in READERS.items()}


def assert_ids(state: State, expected: list[int]) -> None:
    """Both readers find the rows with these ids, and no others."""
    assert ids_by_reader(state) == dict.fromkeys(READERS, expected)
