"""The suite's own checks pass on what PyIceberg writes, and fail when it is falsified."""

import struct
from pathlib import Path

import pytest

from iceberg.audit import assert_only_needed_files_remain, assert_true_data_file, assert_true_manifest
from iceberg.catalogs import HadoopTable
from iceberg.readers import READERS
from iceberg.relocate import relocate
from iceberg.state import plain


def metric(name, column, value):
    return {name: lambda pairs: [{**pair, "value": value} if pair["key"] == column else pair for pair in pairs]}


FALSE_ENTRIES = [
    {"record_count": lambda rows: rows + 1},
    {"file_size_in_bytes": lambda size: size - 1},
    {"lower_bounds": lambda _: None},
    {"sort_order_id": lambda _: 1},
    metric("null_value_counts", 1, 1),
    metric("lower_bounds", 1, struct.pack("<q", 1)),
    metric("upper_bounds", 1, struct.pack("<q", 10)),
    metric("upper_bounds", 3, b"row"),
]
FALSE_MANIFESTS = [
    {"manifest_length": 1},
    {"added_rows_count": 1},
    {"min_sequence_number": 2},
    {"partitions": [{"contains_null": False, "lower_bound": bytes(4), "upper_bound": bytes(4)}]},
]


def test_the_audit_notices_a_false_entry(lake):
    state = lake.table(batches=1).state()
    descending = {"source-id": 1, "transform": "identity", "direction": "desc", "null-order": "nulls-last"}
    state.metadata["sort-orders"].append({"order-id": 1, "fields": [descending]})
    (file,) = state.data.values()
    assert_true_data_file(state, file)
    for changes in FALSE_ENTRIES:
        with pytest.raises(AssertionError):
            assert_true_data_file(state, {**file, **{name: change(file[name]) for name, change in changes.items()}})


def test_the_audit_notices_a_false_manifest_list(lake):
    state = lake.table(batches=1, partitioned=True).state()
    ((manifest, entries),) = state.entries
    assert_true_manifest(state, manifest, entries)
    for changes in FALSE_MANIFESTS:
        with pytest.raises(AssertionError):
            assert_true_manifest(state, {**manifest, **changes}, entries)


def test_the_audit_notices_a_file_too_many_or_too_few(lake):
    table = lake.table(batches=1)
    state = table.state()
    assert_only_needed_files_remain(state, state.reachable())
    (table.folder / "expired").touch()
    with pytest.raises(AssertionError, match="left files"):
        assert_only_needed_files_remain(state, {str(table.folder / "expired")})
    Path(plain(min(state.data))).unlink()
    with pytest.raises(AssertionError, match="deleted files"):
        assert_only_needed_files_remain(state, set())


def test_a_relocated_table_needs_nothing_of_the_original(lake, storage, tmp_path):
    table, copy = lake.table(partitioned=True), HadoopTable(storage, "db", "copy", str(tmp_path))
    expected = [read(table.state()) for read in READERS.values()]
    relocate(table.folder, Path(copy.folder))
    table.folder.rename(tmp_path / "gone")
    state = copy.state()
    assert [read(state) for read in READERS.values()] == expected
    for manifest, entries in state.entries:
        assert_true_manifest(state, manifest, entries)
