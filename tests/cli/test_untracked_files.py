"""Files that the log does not name but the table may need: misplaced live files, and indexes of live ones."""

import uuid

import pytest

from support import cli, log, tables
from support.log import DAY


def untracked(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"12345")
    return path


def misplace(table, file):
    """Move a live file to where it looks like an orphan."""
    return log.data_path(table, file).rename(table / "moved.parquet")


def test_keys_that_were_encoded_twice(table):
    orphan = untracked(tables.sample("keys-encoded-twice", table) / "orphan.parquet")
    log.age(table, 30 * DAY)
    untouched = log.contents(table)

    done = cli.report("vacuum", table)

    assert orphan.exists()
    assert log.contents(table).items() >= untouched.items()
    assert any(name in warning for name in ("0.parquet", "1.parquet") for warning in done["warnings"])


@pytest.mark.parametrize("flags", [[], ["--dry-run"], cli.NO_RETENTION], ids=["plain", "dry-run", "no-retention"])
def test_only_removed_files_go_while_a_live_file_is_missing(table, flags):
    missing, dead, _ = log.live_files(tables.small_files(table, 3))
    tables.remove(table, [dead])
    only_copy = misplace(table, missing)
    names = ["orphan.parquet", f"deletion_vector_{uuid.uuid4()}.bin", "_change_data/cdc-1.parquet"]
    others = [untracked(table / name) for name in names]
    log.age(table, 30 * DAY)

    done = cli.report("vacuum", table, *flags)

    assert all(path.exists() for path in [only_copy, *others])
    assert done["files_deleted"] == done["deleted"]["removed"]["files"] == 1
    assert missing["path"] in " ".join(done["warnings"])


def test_orphans_go_again_once_the_live_file_is_back(table):
    missing = log.live_files(tables.small_files(table))[0]
    only_copy = misplace(table, missing)
    orphan = untracked(table / "orphan.parquet")
    log.age(table, 30 * DAY)
    assert cli.report("vacuum", table)["files_deleted"] == 0

    only_copy.rename(log.data_path(table, missing))
    done = cli.report("vacuum", table)

    assert (done["files_deleted"], done["warnings"]) == (1, [])
    assert not orphan.exists()


def test_orphans_that_are_listed_long_before_the_missing_file_are_kept(table):
    misplace(table, log.live_files(tables.small_files(table))[0])
    # More than one round of deletes.
    for number in range(10_000):
        untracked(table / f"a-{number:05}.parquet")
    log.age(table, 30 * DAY)

    assert cli.report("vacuum", table)["files_deleted"] == 0
    assert len(list(table.glob("a-*"))) == 10_000


def test_a_resumed_run_notices_a_missing_file_before_its_cursor(table):
    missing = log.live_files(tables.small_files(table))[0]
    only_copy = log.data_path(table, missing).rename(table / "z.parquet")
    log.age(table, 30 * DAY)

    cli.run("vacuum", table, "--resume-from", "x")

    assert only_copy.exists()


def test_a_missing_deletion_vector_counts_as_a_missing_file(table):
    tables.small_files(table, features=["deletionVectors"])
    tables.delete_rows(table, log.live_files(table)[0], [3])
    (vector,) = table.glob("*.bin")
    only_copy = vector.rename(table / f"deletion_vector_{uuid.uuid4()}.bin")
    log.age(table, 30 * DAY)

    done = cli.report("vacuum", table)

    assert only_copy.exists()
    assert vector.name in " ".join(done["warnings"])


@pytest.mark.parametrize("where", ["outside-the-table", "in-a-hidden-folder", "before-the-cursor"])
def test_a_live_file_that_the_listing_does_not_show_is_not_missing(table, tmp_path, where):
    file = tables.write_file(tables.small_files(table), tables.events(1)[0])
    folder = {"outside-the-table": tmp_path, "in-a-hidden-folder": table / "_hidden"}.get(where, table)
    folder.mkdir(exist_ok=True)
    path = log.data_path(table, file).rename(folder / "a.parquet")
    tables.commit(table, [{"add": {**file, "path": path.as_uri()}}])
    orphan = untracked(table / "z.parquet")
    log.age(table, 30 * DAY)

    done = cli.report("vacuum", table, *(["--resume-from", path.name] if where == "before-the-cursor" else []))

    assert done["warnings"] == []
    assert path.exists() and not orphan.exists()


def index_of(table, file):
    """Where Databricks keeps the Bloom filter of a data file."""
    path = log.data_path(table, file)
    return untracked(path.parent / "_delta_index" / f"{path.name}.index.v1.parquet")


@pytest.mark.parametrize("partition", [None, {"day": "a b"}], ids=["flat", "partitioned"])
def test_an_index_is_kept_as_long_as_its_file(table, partition):
    tables.create(table, tables.EVENTS, list(partition or {}))
    live, recently_removed, expired = tables.append(table, tables.events(3), partition)
    indexes = [index_of(table, file) for file in (live, recently_removed, expired)]
    tables.remove(table, [expired])
    log.age(table, 30 * DAY)
    tables.remove(table, [recently_removed])

    cli.run("vacuum", table)

    assert [index.exists() for index in indexes] == [True, True, False]
