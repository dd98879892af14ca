"""Logs that other readers accept though no careful writer leaves them: stale hints, disputed files, odd JSON."""

import json

import pytest

from support import cli, log, tables
from support.log import DAY
from support.old_readers import RELEASES
from support.readers import assert_same_rows, delta_rs_rows, duckdb_rows

UPKEEP_ONLY = ("--auto", "--min-files", "1000", "--cold-after", "36500d")
READERS = [delta_rs_rows, duckdb_rows, *(release.scan for release in RELEASES)]


def hint_path(table):
    return table / "_delta_log" / "_last_checkpoint"


def assert_read_as_before(table, before):
    for reader, rows in zip(READERS, before, strict=True):
        assert_same_rows(reader(table), rows)


@pytest.mark.parametrize("flags", [(), UPKEEP_ONLY], ids=["with-compaction", "upkeep-only"])
def test_a_stale_hint_is_repaired_before_its_checkpoint_is_deleted(table, flags):
    log.age(tables.sample("stale-last-checkpoint", table), 60 * DAY)
    before = [reader(table) for reader in READERS]

    cli.run("maintain", table, *flags)

    assert_read_as_before(table, before)
    assert log.checkpoints(table) == [4]
    assert json.loads(hint_path(table).read_text())["version"] == 4


def test_a_hint_whose_checkpoint_is_already_gone_is_repaired(table):
    log.age(tables.sample("stale-last-checkpoint", table), 60 * DAY)
    rows = delta_rs_rows(table)
    (table / "_delta_log" / f"{2:020}.checkpoint.parquet").unlink()

    cli.run("maintain", table, *UPKEEP_ONLY)

    assert_read_as_before(table, [rows] * len(READERS))


def test_a_dry_run_leaves_a_stale_hint(table):
    log.age(tables.sample("stale-last-checkpoint", table), 60 * DAY)
    untouched = log.contents(table)
    cli.run("maintain", table, "--dry-run")
    assert log.contents(table) == untouched


@pytest.mark.parametrize("flags", [[], ["--all"], ["--sort", "x"]], ids=["merge", "all", "sort"])
def test_a_file_added_and_then_removed_by_one_commit_is_left_alone(table, flags):
    tables.sample("added-and-removed-at-once", table)
    (disputed,) = log.of_kind(log.read_commit(table), "add")
    before = [reader(table) for reader in READERS]

    done = cli.report("compact", table, *flags)

    assert done["files_removed"] == 2
    assert disputed["path"] in " ".join(done["warnings"])
    # This replays the log in order.
    assert [json.loads(file["stats"])["maxValues"] for file in log.live_files(table)] == [{"x": 9}]
    assert_read_as_before(table, before)


def dispute(table, order, was_live):
    """One commit adds and removes a file. delta-rs and DuckDB go by the first action, other readers by the last."""
    tables.small_files(table, 2)
    file = tables.write_file(table, tables.events(1, first_id=40)[0])
    if was_live:
        tables.commit(table, [{"add": file}])
    actions = {"add": {"add": file}, "remove": tables.removal(file)}
    tables.commit(table, [actions[name] for name in order])
    return file


either_order = pytest.mark.parametrize("order", [("add", "remove"), ("remove", "add")], ids="-then-".join)


@either_order
@pytest.mark.parametrize("was_live", [False, True], ids=["new", "live"])
def test_a_disputed_file_is_left_alone_in_either_order(table, order, was_live):
    file = dispute(table, order, was_live)
    before = [reader(table) for reader in READERS]

    done = cli.report("compact", table)

    assert_read_as_before(table, before)
    assert done["files_removed"] == 2
    assert file["path"] in " ".join(done["warnings"])


@either_order
def test_neither_a_checkpoint_nor_vacuum_settles_a_dispute(table, order):
    file = dispute(table, order, was_live=True)
    before = [reader(table) for reader in READERS]
    log.make_checkpoint_due(table)
    log.age(table, 60 * DAY)

    said = cli.run("maintain", table, *UPKEEP_ONLY).stdout

    assert "no checkpoint was written" in said and "no checkpoint due" not in said
    assert_read_as_before(table, before)
    assert log.data_path(table, file).exists()
    # With the file or without it, a checkpoint would change some reader's rows.
    assert log.checkpoints(table) == []


def test_a_file_that_a_later_commit_restores_is_no_longer_in_dispute(table):
    tables.sample("added-and-removed-at-once", table)
    (file,) = log.of_kind(log.read_commit(table), "add")
    tables.commit(table, [{"add": file}], "RESTORE")

    done = cli.report("compact", table)

    assert (done["files_removed"], done["rows"], done["warnings"]) == (3, 21, [])


def test_a_new_deletion_vector_is_no_dispute_in_either_order(table):
    tables.small_files(table, 2, features=["deletionVectors"])
    tables.delete_rows(table, log.live_files(table)[0], [3])
    info, removal, addition = log.read_commit(table)
    log.commit_path(table, 2).unlink()
    log.append_commit(table, [info, addition, removal])

    done = cli.report("compact", table)

    assert (done["files_removed"], done["warnings"]) == (2, [])
    assert len(delta_rs_rows(table)) == 39


def test_an_indented_commit(table):
    done = cli.report("compact", tables.sample("indented-commit", table), "--verify")

    assert (done["files_removed"], done["rows"]) == (2, 20)
    assert_same_rows(delta_rs_rows(table), [{"x": x} for x in range(10)] * 2)


SPELLINGS = {
    "indented": lambda actions: "\n".join(json.dumps(action, indent=2) for action in actions),
    "indented-on-windows": lambda actions: "\r\n".join(
        json.dumps(a, indent="\t").replace("\n", "\r\n") for a in actions
    ),
    "on-one-line": lambda actions: "".join(map(json.dumps, actions)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_command_reads_a_commit_as_a_stream_of_json_values(table, spelling):
    tables.small_files(table)
    dead = log.live_files(table)[0]
    tables.remove(table, [dead])
    log.make_checkpoint_due(table)
    rows = delta_rs_rows(table)
    for version in log.versions(table):
        log.commit_path(table, version).write_text(SPELLINGS[spelling](log.read_commit(table, version)))
    log.age(table, 8 * DAY)

    cli.run("doctor", table)
    done = cli.report("maintain", table)

    assert (done["compact"]["files_removed"], done["vacuum"]["files_deleted"]) == (3, 1)
    assert not log.data_path(table, dead).exists()
    log.drop_log_before(table, done["log"]["checkpoint"])
    assert_same_rows(delta_rs_rows(table), rows)


def test_an_indented_commit_that_is_cut_short_is_refused(table):
    tables.small_files(table)
    text = SPELLINGS["indented"](log.read_commit(table))
    log.commit_path(table, 1).write_text(text.removesuffix("}"))
    log.age(table, 8 * DAY)
    untouched = log.contents(table)

    for command in ("compact", "vacuum"):
        assert cli.report(command, table, status=1)["error"]

    assert log.contents(table) == untouched
