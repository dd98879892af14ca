"""`dredger vacuum`: what it deletes, and above all what it does not."""

import os
import shutil
import time
import uuid

import pytest

from support import cli, log, tables
from support.log import DAY, HOUR
from support.readers import assert_same_rows, delta_rs_rows

both_modes = pytest.mark.parametrize("mode", [[], ["--lite"]], ids=["full", "lite"])


def with_dead_file(table, seconds_ago, properties=None):
    """Three files, of which one was removed that long ago, a day after all were written."""
    dead = log.live_files(tables.small_files(table, 3, properties=properties))[0]
    log.age(table, DAY)
    tables.remove(table, [dead])
    log.age(table, seconds_ago)
    return log.data_path(table, dead)


def stray(path, seconds_ago):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"12345")
    os.utime(path, (time.time() - seconds_ago,) * 2)
    return path


def data_files(table):
    return {name for name in log.contents(table) if not name.startswith("_delta_log")}


def test_each_kind_of_expired_file_is_deleted_and_reported(table):
    tables.small_files(table, 3, features=["deletionVectors"])
    dead, marked, _ = log.live_files(table)
    marked = tables.delete_rows(table, marked, [1])
    (old_vector,) = table.glob("*.bin")
    tables.delete_rows(table, marked, [1, 2])
    change = {"path": "_change_data/cdc-1.parquet", "partitionValues": {}, "size": 5, "dataChange": False}
    tables.commit(table, [tables.removal(dead), {"cdc": change}], "DELETE")
    expired = {
        "removed": log.data_path(table, dead),
        "deletion_vectors": old_vector,
        "change_data": stray(table / change["path"], 0),
        "orphans": stray(table / "part-abandoned.snappy.parquet", 0),
    }
    log.age(table, 8 * DAY)
    by_kind = {kind: {"files": 1, "bytes": path.stat().st_size} for kind, path in expired.items()}
    rows, untouched, before = delta_rs_rows(table), log.contents(table), data_files(table)

    plan = cli.report("vacuum", table, "--dry-run")
    assert log.contents(table) == untouched
    done = cli.report("vacuum", table)

    assert (plan["outcome"], done["outcome"], done["cursor"]) == ("dry-run", "done", None)
    for report in (plan, done):
        assert report["deleted"] == by_kind
        assert (report["files_deleted"], report["bytes_deleted"]) == (4, sum(k["bytes"] for k in by_kind.values()))
        assert (report["retention_seconds"], report["oldest_readable_version"]) == (7 * DAY, 4)
    assert {table / name for name in before - data_files(table)} == set(expired.values())
    assert log.latest_version(table) == 4
    assert_same_rows(delta_rs_rows(table), rows)
    assert cli.report("vacuum", table)["files_deleted"] == 0


@both_modes
@pytest.mark.parametrize(
    ("hours_ago", "retention", "flags", "deleted"),
    [
        (167, None, [], False),
        (169, None, [], True),
        (49, "interval 2 days", [], True),
        (240, "interval 30 days", [], False),
        (240, None, ["--retain", "11d"], False),
        (3, None, ["--retain", "4h", "--allow-short-retention"], False),
        (3, None, ["--retain", "2h", "--allow-short-retention"], True),
    ],
)
def test_retention(table, mode, hours_ago, retention, flags, deleted):
    dead = with_dead_file(table, hours_ago * HOUR, retention and {"delta.deletedFileRetentionDuration": retention})
    done = cli.report("vacuum", table, *mode, *flags)
    assert (dead.exists(), done["files_deleted"]) == (not deleted, int(deleted))
    assert len(delta_rs_rows(table, version=max(done["oldest_readable_version"], 1))) == (40 if deleted else 60)


@pytest.mark.parametrize("command", ["vacuum", "maintain"])
@pytest.mark.parametrize(("retention", "asked"), [("interval 7 days", "6d"), ("interval 30 days", "8d")])
def test_a_retention_below_the_tables_needs_consent(table, command, retention, asked):
    with_dead_file(table, 9 * DAY, {"delta.deletedFileRetentionDuration": retention})
    before = data_files(table)
    message = cli.run(command, table, "--retain", asked, status=1).stderr
    assert all(words in message.lower() for words in ("allow-short-retention", "time travel", "quer"))
    assert data_files(table) >= before


def test_a_longer_retention_is_honoured_after_a_checkpoint_has_shed_the_tombstone(table):
    dead = with_dead_file(table, 10 * DAY)
    tables.append(table, tables.events(1))
    tables.checkpoint(table)
    assert cli.report("vacuum", table, "--retain", "14d")["files_deleted"] == 0
    log.drop_log_before(table, log.latest_version(table))
    assert cli.report("vacuum", table, "--retain", "14d")["files_deleted"] == 0
    assert dead.exists()


def test_lite_leaves_orphans_and_carries_on_from_its_last_run(table):
    dead, orphan = with_dead_file(table, 8 * DAY), stray(table / "orphan.parquet", 30 * DAY)
    assert cli.report("vacuum", table, "--lite")["files_deleted"] == 1
    assert (table / "_delta_log" / "_last_vacuum_info").exists()
    tables.remove(table, log.live_files(table)[:1])
    log.age(table, 8 * DAY)
    assert cli.report("vacuum", table, "--lite")["files_deleted"] == 1
    assert orphan.exists() and not dead.exists()


def test_lite_says_when_the_commits_that_it_needs_are_gone(table):
    dead = with_dead_file(table, 8 * DAY)
    tables.append(table, tables.events(1))
    log.drop_log_before(table, tables.checkpoint(table))
    assert "lite" in cli.report("vacuum", table, "--lite", *cli.NO_RETENTION, status=1)["error"].lower()
    assert dead.exists()


def test_recent_uploads_are_kept_whatever_the_retention(table):
    log.age(tables.small_files(table), 3 * DAY)
    recent, old = stray(table / "recent.parquet", 23 * HOUR), stray(table / "old.parquet", 25 * HOUR)
    cli.run("vacuum", table, *cli.NO_RETENTION)
    assert recent.exists() and not old.exists()


@both_modes
@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("a b.parquet", "a%20b.parquet"),
        ("a+b.parquet", "a%2Bb.parquet"),
        ("p=a%3Ab/f.parquet", "p=a%253Ab/f.parquet"),
        ("é.parquet", "%c3%a9.parquet"),
        ("f.parquet", "./f.parquet"),
        ("d/f.parquet", "d//f.parquet"),
        ("f.parquet", "{table}/f.parquet"),
        ("f.parquet", "file://{table}/f.parquet"),
        ("f.parquet", "file:{table}/f.parquet"),
        ("f.parquet", "file://{table}-link/f.parquet"),
    ],
)
def test_a_live_file_is_kept_however_its_path_is_spelled(table, mode, name, spelling):
    file = tables.write_file(tables.create(table, tables.EVENTS), tables.events(1)[0])
    table.with_name("table-link").symlink_to(table)
    (table / name).parent.mkdir(exist_ok=True)
    log.data_path(table, file).rename(table / name)
    plainly = {**file, "path": name.replace("%", "%25").replace(" ", "%20")}
    tables.commit(table, [{"add": plainly}])
    tables.remove(table, [plainly])
    tables.commit(table, [{"add": {**file, "path": spelling.format(table=table)}}])
    log.age(table, 30 * DAY)

    assert cli.report("vacuum", table, *mode)["files_deleted"] == 0
    assert (table / name).exists()


def test_a_live_file_is_kept_when_its_folder_is_a_link_to_another_in_the_table(table):
    rows = delta_rs_rows(tables.partitioned(table, {"1": 2}))
    (table / "day=1").rename(table / "archive")
    (table / "day=1").symlink_to("archive")
    orphan = stray(table / "archive" / "part-abandoned.parquet", 0)
    log.age(table, 30 * DAY)

    assert cli.report("vacuum", table)["files_deleted"] == 1
    assert not orphan.exists()
    assert_same_rows(delta_rs_rows(table), rows)


@both_modes
@pytest.mark.parametrize("flags", [[], ["--dry-run"]], ids=["real", "dry-run"])
def test_a_removed_file_is_kept_while_it_is_live_through_a_link(table, mode, flags):
    (file,) = log.live_files(tables.partitioned(table, {"1": 1}))
    (table / "alias").symlink_to("day=1")
    tables.commit(table, [tables.removal(file), {"add": {**file, "path": file["path"].replace("day=1", "alias")}}])
    path = log.data_path(table, file)
    checksum = stray(path.with_name(f".{path.name}.crc"), 0)
    log.age(table, 30 * DAY)

    assert cli.report("vacuum", table, *mode, *flags)["files_deleted"] == 0
    assert path.exists() and checksum.exists()


@both_modes
def test_a_removed_file_goes_though_a_live_one_in_another_partition_has_its_name(table, mode):
    (dead,) = log.live_files(tables.partitioned(table, {"1": 1}))
    live = {**dead, "path": dead["path"].replace("day=1", "day=2"), "partitionValues": {"day": "2"}}
    shutil.copytree(table / "day=1", table / "day=2")
    tables.commit(table, [tables.removal(dead), {"add": live}])
    log.age(table, 30 * DAY)

    assert cli.report("vacuum", table, *mode)["files_deleted"] == 1
    assert log.data_path(table, live).exists() and not log.data_path(table, dead).exists()


@both_modes
def test_a_removed_file_behind_a_link_out_of_the_table_is_kept(table, tmp_path, mode):
    outside, inside = log.live_files(tables.partitioned(table, {"1": 1, "2": 1}))
    tables.remove(table, [outside, inside])
    log.age(table, 30 * DAY)
    (table / "day=1").symlink_to((table / "day=1").rename(tmp_path / "elsewhere"))

    assert cli.report("vacuum", table, *mode)["files_deleted"] == 1
    assert log.data_path(table, outside).exists() and not log.data_path(table, inside).exists()


@both_modes
def test_a_new_upload_to_a_removed_key_is_kept(table, mode):
    upload = stray(with_dead_file(table, 9 * DAY), 0)
    assert cli.report("vacuum", table, *mode)["files_deleted"] == 0
    assert upload.exists()


@both_modes
@pytest.mark.parametrize("storage", ["u", "p"])
def test_a_live_deletion_vector_and_its_file_are_kept(table, mode, storage):
    tables.small_files(table, 1, features=["deletionVectors"])
    tables.delete_rows(table, log.live_files(table)[0], [3], storage)
    log.age(table, 30 * DAY)
    assert cli.report("vacuum", table, *mode)["files_deleted"] == 0
    assert len(delta_rs_rows(table)) == 19


@both_modes
def test_a_restored_file_is_kept(table, mode):
    dead = with_dead_file(table, 20 * DAY)
    tables.commit(table, log.read_commit(table, 1)[1:2], "RESTORE")
    cli.run("vacuum", table, *mode)
    assert dead.exists()


@both_modes
def test_a_removed_file_outside_the_table_is_kept(table, tmp_path, mode):
    outside = stray(tmp_path / "table-sibling" / "f.parquet", 30 * DAY)
    (file,) = log.live_files(tables.small_files(table, 1))
    tables.commit(table, [{"add": {**file, "path": outside.as_uri()}}])
    tables.remove(table, [{**file, "path": outside.as_uri()}])
    (table / "link").symlink_to(outside.parent)
    log.age(table, 30 * DAY)
    cli.run("vacuum", table, *mode)
    assert outside.exists()


def test_nested_tables_are_kept_and_reported(table):
    dead = with_dead_file(table, 8 * DAY)
    # The first one's data lists before its log.
    nested = [tables.create(table / "inner", tables.EVENTS, ["A"]), tables.small_files(table / "x=1" / "deep")]
    tables.append(nested[0], tables.events(2), {"A": "1"})
    log.age(table, 30 * DAY)
    untouched = [log.contents(inner) for inner in nested]

    done = cli.report("vacuum", table)

    assert [log.contents(inner) for inner in nested] == untouched
    assert sorted(name.rstrip("/").rsplit("/")[-1] for name in done["nested_tables"]) == ["deep", "inner"]
    assert not dead.exists()


@pytest.mark.parametrize(
    ("marker", "is_table"),
    [
        ("metadata/00001-a.metadata.json", True),
        ("metadata/v1.metadata.json.gz", True),
        (".hoodie/hoodie.properties", True),
        ("metadata/notes.json", False),
    ],
)
def test_a_nested_table_of_another_format_is_kept(table, marker, is_table):
    log.age(tables.small_files(table), 30 * DAY)
    stray(table / "inner" / marker, 30 * DAY)
    data = stray(table / "inner" / "data" / "f.parquet", 30 * DAY)

    done = cli.report("vacuum", table)

    assert (data.exists(), done["nested_tables"]) == (is_table, ["inner"] if is_table else [])


def test_foreign_files_are_kept_and_reported_and_hidden_ones_ignored(table):
    dead = with_dead_file(table, 8 * DAY)
    foreign = ["notes.txt", "exports/report.csv", "model.bin"]
    hidden = ["_checkpoints/state.parquet", ".backup/f.parquet", "_SUCCESS"]
    kept = [stray(table / name, 30 * DAY) for name in foreign + hidden]

    done = cli.report("vacuum", table)

    assert all(path.exists() for path in kept) and not dead.exists()
    assert done["foreign_files"] == len(foreign)
    assert all(any(example.endswith(name) for example in done["foreign_examples"]) for name in foreign)


def test_orphans_go_from_partitions_whose_column_starts_with_an_underscore(table):
    log.age(tables.create(table, tables.EVENTS, ["_day"]), 30 * DAY)
    orphans = [
        stray(table / "_day=1" / name, 30 * DAY) for name in ("f.parquet", f"deletion_vector_{uuid.uuid4()}.bin")
    ]
    cli.run("vacuum", table)
    assert not any(path.exists() for path in orphans)


@both_modes
@pytest.mark.parametrize("damage", ["gap", "path", "garbage"])
def test_a_log_that_cannot_be_trusted_stops_it_before_any_delete(table, mode, damage):
    with_dead_file(table, 8 * DAY)
    for part in tables.events(2):
        (file,) = tables.append(table, [part])
    if damage == "gap":
        log.commit_path(table, 3).unlink()
    elif damage == "path":
        tables.commit(table, [{"add": {**file, "path": "%ff%zz.parquet"}}])
    else:
        log.commit_path(table, 3).write_text('{"add": {"path": "cut sh')
    log.age(table, 8 * DAY)
    untouched = log.contents(table)

    assert cli.report("vacuum", table, *mode, status=1)["error"]
    assert log.contents(table) == untouched


def test_a_run_that_is_cut_short_resumes_from_its_cursor(table):
    log.age(tables.small_files(table), 30 * DAY)
    live = data_files(table)
    for number in range(5_000):
        stray(table / f"part-{number:05}.parquet", 30 * DAY)

    runs = [cli.report("vacuum", table, "--time-limit", "1ms")]
    # The limit creeps up, so that on any machine some run has time for part of the work.
    while runs[-1]["cursor"] is not None and len(runs) < 50:
        limit = f"{round(1.25 ** len(runs))}ms"
        runs.append(cli.report("vacuum", table, "--time-limit", limit, "--resume-from", runs[-1]["cursor"]))

    assert (runs[0]["outcome"], runs[-1]["outcome"]) == ("out-of-time", "done")
    assert runs[-1]["files_deleted"] < 5_000
    assert data_files(table) == live
