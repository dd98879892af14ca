"""What vacuum expires and deletes, and above all what it keeps."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from iceberg.audit import assert_only_needed_files_remain
from iceberg.catalogs import contents
from iceberg.small_tables import DAY, HOUR, age, batch, ids_of
from iceberg.state import plain
from support.cli import NO_RETENTION


def overwritten(lake, **options):
    """Three snapshots, each with rows 0 to 9, 10 to 19 or 20 to 29 alone. PyIceberg puts a delete between each two."""
    table = lake.table(batches=1, **options)
    for number in (1, 2):
        table.writer().overwrite(batch(number))
    return table, table.history()[::2]


def stray(table, name, seconds=10 * DAY):
    path = table.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(plain(next(iter(table.state().data))), path)
    return age(path, seconds)


def test_expired_snapshots_go_with_the_files_that_only_they_reached(lake):
    table, (*_, last) = overwritten(lake)
    before, sizes = table.state().reachable(), {path: len(body) for path, body in contents(table.folder).items()}
    report = table.dredger("vacuum", "--list", *NO_RETENTION)
    assert table.history() == [last]
    assert_only_needed_files_remain(table.state(), before)
    gone = [path for path in sizes if not path.exists() and path.suffix != ".crc"]
    assert (report["outcome"], report["files_deleted"]) == ("done", len(gone))
    assert report["bytes_deleted"] == sum(sizes[path] for path in gone)
    assert {Path(name).name for name in report["files"]} == {path.name for path in gone}
    assert table.ids() == ids_of(2)
    path = table.metadata_path()
    assert table.dredger("vacuum", *NO_RETENTION)["files_deleted"] == 0
    assert table.metadata_path() == path


def test_a_dry_run_counts_what_a_real_one_deletes(lake):
    table, _ = overwritten(lake)
    stray(table, "data/orphan.parquet")
    before = contents(table.folder)
    dry = table.dredger("vacuum", "--dry-run", "--list", *NO_RETENTION)
    assert dry["outcome"] == "dry-run"
    assert contents(table.folder) == before
    real = table.dredger("vacuum", "--list", *NO_RETENTION)
    assert sorted(dry["files"]) == sorted(real["files"]) != []
    assert dry["bytes_deleted"] == real["bytes_deleted"]


def test_tags_and_branches_keep_their_snapshots(lake):
    table, (first, second, last) = overwritten(lake)
    table.set_ref("audited", first)
    table.set_ref("work", second, "branch")
    table.append(5, branch="work")
    table.append(6, branch="work")
    *_, parent, head = table.history()
    # Last, because PyIceberg's appends erase a branch's retention.
    table.set_ref("work", head, "branch", min_snapshots_to_keep=2)
    before = table.state()
    needed = before.reachable()
    table.dredger("vacuum", *NO_RETENTION)
    assert table.history() == [first, last, parent, head]
    assert table.state().refs == before.refs
    assert_only_needed_files_remain(table.state(), needed)
    assert [table.ids(ref) for ref in ("audited", "main", parent, "work")] == [
        ids_of(0),
        ids_of(2),
        ids_of(1, 5),
        ids_of(1, 5, 6),
    ]


def test_a_tag_past_its_own_age_limit_is_dropped(lake):
    table = lake.table()
    first, second, last = table.history()
    table.set_ref("lapsed", first, max_ref_age_ms=20 * DAY * 1000)
    table.set_ref("current", second, max_ref_age_ms=40 * DAY * 1000)
    table.date_snapshots(30 * DAY, 29 * DAY, 28 * DAY)
    table.dredger("vacuum")
    assert (set(table.state().refs), table.history()) == ({"main", "current"}, [second, last])


@pytest.mark.parametrize(
    ("properties", "flags", "kept"),
    [
        ({}, [], 2),
        ({}, ["--retain", "25d"], 3),
        ({"history.expire.max-snapshot-age-ms": str(25 * DAY * 1000)}, [], 3),
        ({"history.expire.min-snapshots-to-keep": "3"}, NO_RETENTION, 3),
    ],
    ids=["default", "flag", "the table's age", "the table's count"],
)
def test_retention(lake, properties, flags, kept):
    """Whether the snapshot that was current at the cutoff stays is left open: Delta keeps it, and Spark does not."""
    table = lake.table(batches=5, properties=properties)
    table.date_snapshots(40 * DAY, 30 * DAY, 20 * DAY, 2 * DAY, HOUR)
    history = table.history()
    table.dredger("vacuum", *flags)
    assert table.history() in (history[-kept:], history[-kept - (flags != NO_RETENTION) :])
    assert table.ids(history[-kept]) == ids_of(*range(6 - kept))


@pytest.mark.parametrize("command", ["vacuum", "maintain"])
@pytest.mark.parametrize(
    ("properties", "asked"), [({}, "1d"), ({"history.expire.max-snapshot-age-ms": str(30 * DAY * 1000)}, "8d")]
)
def test_a_retention_below_the_tables_needs_consent(lake, command, properties, asked):
    table = lake.table(properties=properties)
    table.date_snapshots(12 * DAY, 11 * DAY, 10 * DAY)
    before = contents(table.folder)
    assert "allow-short-retention" in table.dredger(command, "--retain", asked, status=1)["error"]
    assert contents(table.folder) == before


def test_gc_disabled_is_refused(lake):
    table, _ = overwritten(lake, properties={"gc.enabled": "false"})
    stray(table, "data/orphan.parquet")
    before = contents(table.folder)
    assert "gc.enabled" in table.dredger("vacuum", *NO_RETENTION, status=1)["error"]
    assert contents(table.folder) == before


def test_files_that_a_rollback_brought_back_are_kept(lake):
    table, (first, *_) = overwritten(lake)
    table.set_ref("main", first, "branch")
    needed = table.state().reachable()
    table.dredger("vacuum", *NO_RETENTION)
    assert (table.history(), table.ids()) == ([first], ids_of(0))
    assert_only_needed_files_remain(table.state(), needed)


def test_only_old_orphans_go(lake):
    table = lake.table(partitioned=True)
    age(table.folder, 10 * DAY)
    old = [stray(table, name) for name in ("data/a.parquet", "data/p=1/b.parquet", "metadata/failed-m0.avro")]
    young = stray(table, "data/p=1/being-committed.parquet", 3 * DAY - HOUR)
    foreign = [stray(table, name) for name in ("notes.txt", "_checkpoints/1.parquet", "data/.hidden.parquet")]
    report = table.dredger("vacuum", *NO_RETENTION)
    assert [path for path in old if path.exists()] == []
    assert [path for path in (young, *foreign) if not path.exists()] == []
    assert report["deleted"]["orphans"]["files"] == len(old)
    assert report["foreign_files"] >= 1
    state = table.state()
    assert {plain(entry["metadata-file"]) for entry in state.metadata["metadata-log"]} <= state.stored()
    assert table.ids() == ids_of(0, 1, 2)


def test_no_orphan_goes_while_a_live_file_is_missing(lake):
    """It may be that file under another name."""
    table = lake.table()
    live = Path(plain(min(table.state().data)))
    renamed = age(live.rename(live.with_name("renamed.parquet")), 10 * DAY)
    assert live.name in str(table.dredger("vacuum", *NO_RETENTION, status=None))
    assert renamed.exists()


@pytest.mark.parametrize("damaged", ["list", "manifest"])
def test_nothing_goes_if_a_retained_snapshot_cannot_be_read(lake, damaged):
    table, (first, *_) = overwritten(lake)
    table.set_ref("audited", first)
    stray(table, "data/orphan.parquet")
    path = table.state().snapshots[first]["manifest-list"]
    if damaged == "manifest":
        path = lake.storage.avro(path)[0]["manifest_path"]
    file = Path(plain(path))
    file.write_bytes(file.read_bytes()[:-20])
    before = set(contents(age(table.folder, 10 * DAY)))
    table.dredger("vacuum", *NO_RETENTION, status=1)
    assert before <= set(contents(table.folder))


@pytest.mark.parametrize("where", ["orders", "orders/inner", "orders/data/inner", "orders_2"])
def test_another_table_in_or_beside_the_folder_is_spared(lake, where):
    """Vacuum may refuse a shared or nested location, or work around the other table."""
    table, _ = overwritten(lake)
    own = set(contents(lake.folder))
    other = lake.table("other", location=f"file://{lake.folder}/{where}")
    theirs = set(contents(age(lake.folder, 10 * DAY))) - own
    table.dredger("vacuum", *NO_RETENTION, status=0 if where == "orders_2" else None)
    assert theirs <= set(contents(lake.folder))
    assert (table.ids(), other.ids()) == (ids_of(2), ids_of(0, 1, 2))


def test_a_data_path_outside_the_table_is_not_searched_for_orphans(lake):
    shared = {"write.data.path": f"file://{lake.folder}/shared"}
    table, other = lake.table(properties=shared), lake.table("other", properties=shared)
    age(lake.folder, 10 * DAY)
    table.dredger("maintain", *NO_RETENTION)
    assert table.ids() == other.ids() == ids_of(0, 1, 2)


def test_expired_files_that_were_added_from_elsewhere_are_kept(lake):
    table = lake.table(batches=0)
    borrowed = lake.folder / "export.parquet"
    pq.write_table(batch(0), borrowed)
    table.writer().add_files([str(borrowed)])
    table.writer().overwrite(batch(1))

    report = table.dredger("vacuum", *NO_RETENTION)

    assert (len(table.history()), borrowed.exists()) == (1, True)
    assert "outside the table's folders" in str(report["warnings"])
