"""Counts, totals and lengths in another engine's metadata are hints. Those that Dredger writes are exact."""

from pathlib import Path

import pyarrow.compute as pc
import pytest

from iceberg.audit import assert_exact, assert_only_needed_files_remain
from iceberg.catalogs import assert_refused
from iceberg.delete_files import delete_positions
from iceberg.edits import cut_avro, edit_lists, edit_manifests, edit_snapshots
from iceberg.readers import assert_ids
from iceberg.small_tables import DAY, batch, ids_of, let_pass
from iceberg.state import plain
from support.cli import NO_RETENTION, UPKEEP_ONLY


def in_lists(ending, change):
    def falsify(listed):
        listed.update({name: change(value) for name, value in listed.items() if name.endswith(ending)})

    return lambda table: edit_lists(table, falsify)


def in_totals(change):
    def falsify(snapshot):
        totals = {name: value for name, value in snapshot["summary"].items() if name.startswith("total-")}
        snapshot["summary"].update({name: str(change(int(value))) for name, value in totals.items()})

    return lambda table: edit_snapshots(table, falsify)


# DuckDB 1.5.5 writes the first when it inserts into a table of format 1.
zero_counts = in_lists("_count", lambda _: 0)
FAULTS = {
    "zero counts": zero_counts,
    "too few files": in_lists("added_files_count", lambda count: count - 1),
    "too many files": in_lists("_files_count", lambda count: count + 5),
    "too many rows": in_lists("_rows_count", lambda count: count + 5),
    "short lengths": in_lists("_length", lambda length: length - 100),
    "long lengths": in_lists("_length", lambda length: length + 100),
    "high totals": in_totals(lambda total: total + 3),
    "zero totals": in_totals(lambda _: 0),
}


def one_partition(number, p):
    return batch(number).filter(pc.field("p") == p)


@pytest.mark.parametrize(("fault", "version"), [("zero counts", "1"), *((fault, "2") for fault in FAULTS)])
def test_a_table_with_false_numbers_is_maintained_and_gets_true_ones(lake, fault, version):
    """The first compaction rewrites two manifests, and carries the third over."""
    table = lake.table(batches=2, partitioned=True, properties={"format-version": version})
    table.writer().append(one_partition(2, 0))
    expected = table.ids()
    FAULTS[fault](table)
    assert table.ids() == expected

    assert table.dredger("compact", "--where", "p = 1")["files_removed"] == 2
    assert_ids(table.state(), expected)
    assert_exact(table.state())

    needed = table.state().reachable()
    assert table.dredger("maintain", *NO_RETENTION)["compact"]["files_removed"] == 3
    assert_ids(table.state(), expected)
    assert_exact(table.state())
    assert len(table.history()) == 1
    assert_only_needed_files_remain(table.state(), needed)


@pytest.mark.parametrize("fault", ["zero counts", "too many files", "long lengths", "high totals"])
def test_vacuum_goes_by_the_entries(lake, fault):
    table = lake.table(partitioned=True)
    FAULTS[fault](table)
    needed = table.state().reachable()
    let_pass(lake.folder, 10 * DAY)

    assert table.dredger("vacuum")["snapshots_expired"] == 2

    assert table.ids() == ids_of(0, 1, 2)
    assert_only_needed_files_remain(table.state(), needed)


def test_merging_manifests_with_zero_counts_loses_no_entry(lake):
    table = lake.table(batches=4, properties={"commit.manifest.min-count-to-merge": "4"})
    zero_counts(table)
    table.dredger("maintain", *UPKEEP_ONLY)
    assert len(table.state().manifests) == 1
    assert_ids(table.state(), ids_of(0, 1, 2, 3))
    assert_exact(table.state())


def test_deletes_in_a_manifest_with_zero_counts_are_applied(lake):
    table = lake.table(batches=1)
    delete_positions(table, {min(table.state().data): [0, 5]})
    table.append(1)
    edit_lists(table, lambda listed: listed["content"] and listed.update(added_files_count=0, added_rows_count=0))
    expected = [i for i in ids_of(0, 1) if i not in (0, 5)]
    assert table.ids() == expected

    assert table.dredger("compact")["deleted_rows_purged"] == 2

    assert_ids(table.state(), expected)
    assert_exact(table.state())


@pytest.mark.parametrize("stated", [0, 7, 1000])
def test_a_file_with_a_wrong_record_count_is_merged_whole(lake, stated):
    table = lake.table()
    odd = min(table.state().data)
    edit_manifests(
        table, lambda entry: (file := entry["data_file"])["file_path"] == odd and file.update(record_count=stated)
    )

    report = table.dredger("compact", "--verify")

    assert (report["files_removed"], report["rows"]) == (3, 30)
    assert_ids(table.state(), ids_of(0, 1, 2))
    assert_exact(table.state())


def test_a_manifest_that_was_cut_between_two_entries_stops_everything(lake):
    table = lake.table(partitioned=True)
    edit_manifests(table)
    path = table.state().manifests[-1]["manifest_path"]
    cut_avro(path, 1)
    let_pass(lake.folder, 10 * DAY)
    assert_refused(table, lake.folder, Path(path).name)


@pytest.mark.parametrize("kept", [0, 2])
def test_a_list_that_was_cut_between_two_manifests_stops_everything(lake, kept):
    table = lake.table(batches=4)
    edit_lists(table)
    snapshot = table.state().snapshot
    cut_avro(snapshot["manifest-list"], kept)
    let_pass(lake.folder, 10 * DAY)
    # An empty list leaves nothing to compact.
    commands = ["vacuum", "maintain", *["compact"] * bool(kept)]
    assert_refused(table, lake.folder, str(snapshot["snapshot-id"]), *commands)


def test_a_cut_list_whose_parent_has_expired_costs_no_data_file(lake):
    """The files that it has lost look like orphans, and are all that its rows can be recovered from."""
    table = lake.table(batches=4)
    table.dredger("vacuum", *NO_RETENTION)
    edit_lists(table)
    state = table.state()
    cut_avro(state.snapshot["manifest-list"], 1)
    let_pass(lake.folder, 10 * DAY)

    table.dredger("vacuum", status=None)

    assert set(map(plain, state.data)) <= state.stored()
