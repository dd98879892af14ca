"""Files that the metadata describes falsely. Where readers then disagree, the file is left and named."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.typedef import Record

from iceberg.delete_files import delete_positions, path_bounds
from iceberg.readers import READERS, assert_ids
from iceberg.small_tables import SCHEMA, batch, ids_of
from iceberg.state import plain
from support.cli import NO_RETENTION

# The id under which DuckDB 1.5.5 records the bounds of a delete file's paths.
DUCKDB_PATH_ID = 2147483646


def first_ids(table):
    """The id in the first row of each data file, by path."""
    return {path: table.storage.parquet(path).read()["id"][0].as_py() for path in sorted(table.state().data)}


def assert_left_and_named(table, disputed, merged=None):
    """Each reader goes on seeing what it saw. `merged` other files are compacted all the same."""
    before = table.state()
    seen = {name: read(before) for name, read in READERS.items()}

    report = table.dredger("maintain", *NO_RETENTION, status=None)

    after = table.state()
    assert {name: read(after) for name, read in READERS.items()} == seen
    assert set(disputed) <= set(after.data)
    assert [file["file_path"] for file in after.deletes] == [file["file_path"] for file in before.deletes]
    assert any(Path(path).name in str(report["compact"]) for path in disputed)
    assert merged in (None, report["compact"]["files_removed"])


def test_a_delete_file_with_inverted_bounds_is_applied(lake):
    table = lake.table()
    firsts = first_ids(table)
    delete_positions(table, {path: [0] for path in firsts}, **path_bounds(max(firsts), min(firsts)))

    report = table.dredger("compact")

    assert_ids(table.state(), [i for i in ids_of(0, 1, 2) if i not in firsts.values()])
    assert (report["deleted_rows_purged"], table.state().deletes) == (3, [])


def test_a_delete_file_with_inverted_bounds_stays_while_its_data_file_does(lake):
    table = lake.table(partitioned=True)
    first, *_, last = sorted(path for path, file in table.state().data.items() if file["partition"]["p"] == 0)
    path = delete_positions(table, {first: [0], last: [0]}, partition=Record(0), **path_bounds(last, first))

    assert table.dredger("compact", "--where", "p = 1")["files_removed"] == 3

    assert [file["file_path"] for file in table.state().deletes] == [path]


@pytest.mark.parametrize("claim", ["one other file", "a range of others", "a file that is gone"])
def test_a_file_that_a_delete_names_outside_its_bounds_is_left(lake, claim):
    """DuckDB applies the delete. PyIceberg does so only while it reads a file that lies within the bounds."""
    table = lake.table(batches=4)
    disputed, second, _, last = first_ids(table)
    bounds = {
        "one other file": (last, last),
        "a range of others": (second, last),
        "a file that is gone": (f"{last}.gone", f"{last}.gone"),
    }
    delete_positions(table, {disputed: [0, 5]}, **path_bounds(*bounds[claim]))
    assert_left_and_named(table, [disputed])


@pytest.mark.parametrize("bounds", ["true", "duckdb's"])
def test_a_file_whose_deletes_are_filed_under_a_later_spec_is_left(lake, bounds):
    """DuckDB 1.5.5 does this when it deletes from a table that has since been partitioned."""
    table = lake.table()
    disputed = min(table.state().data)
    table.writer().update_spec().add_identity("p").commit()
    entry = path_bounds(disputed, disputed, DUCKDB_PATH_ID) if bounds == "duckdb's" else {}
    delete_positions(table, {disputed: [0, 5]}, partition=Record(None), **entry)
    assert_left_and_named(table, [disputed], merged=2)


def test_files_whose_deletes_are_filed_under_another_partition_are_left(lake):
    table = lake.table(partitioned=True)
    disputed = [path for path, file in table.state().data.items() if file["partition"]["p"] == 0][:2]
    delete_positions(table, {path: [0] for path in disputed}, partition=Record(1))
    assert_left_and_named(table, disputed, merged=3)


def test_a_delete_file_that_names_no_live_file_goes(lake):
    table = lake.table()
    gone = f"{min(table.state().data)}.gone"
    delete_positions(table, {gone: [0]}, **path_bounds("z", "a"))
    table.dredger("compact")
    assert table.state().deletes == []
    assert_ids(table.state(), ids_of(0, 1, 2))


def imported(lake, name, number, p):
    """Without field ids, and of one size whatever `p` is."""
    path = lake.folder / f"{name}.parquet"
    pq.write_table(pa.table([[number], [p], ["imported"]], SCHEMA), path, compression="none")
    return str(path)


def test_imported_values_are_not_replaced_by_a_null_partition(lake):
    """Without bounds to go by, PyIceberg's `add_files` records a null."""
    table = lake.table(batches=2, partitioned=True, properties={"write.metadata.metrics.default": "counts"})
    paths = [imported(lake, f"import-{number}", 100 + number, 7) for number in range(2)]
    table.writer().add_files(paths)
    assert [table.state().data[path]["partition"]["p"] for path in paths] == [None, None]
    assert_left_and_named(table, paths, merged=4)


def test_an_imported_file_that_contradicts_its_partition_is_left(lake):
    table = lake.table(batches=0, partitioned=True)
    table.writer().add_files([imported(lake, f"import-{number}", number, 1) for number in range(3)])
    assert_left_and_named(table, [imported(lake, "import-0", 0, 7)], merged=2)


def test_a_file_with_ids_that_has_rows_of_another_partition_is_left(lake):
    table = lake.table(partitioned=True)
    writer = table.writer()
    file = next(iter(writer.scan("p = 0").plan_files())).file
    stray = f"{writer.location()}/data/p=0/stray.parquet"
    pq.write_table(batch(5).cast(writer.schema().as_arrow()), plain(stray))
    entry = {"record_count": len(batch(5)), "file_size_in_bytes": Path(plain(stray)).stat().st_size}
    same = {name: getattr(file, name) for name in ("content", "file_format", "partition")}
    with writer.transaction() as change, change.update_snapshot().fast_append() as append:
        added = type(file).from_args(file_path=stray, **same, **entry)
        added.spec_id = file.spec_id
        append.append_data_file(added)
    assert_left_and_named(table, [stray], merged=6)
