"""Every public table is maintained, and every outside reader that can read it sees no difference."""

import json
from pathlib import Path

import pytest

from support import cli, log
from support.corpus import (
    INDEX,
    MAINTAINED,
    REFUSED,
    keep_only_the_checkpoint,
    maintain_with_a_checkpoint,
    orderable_columns,
    writable_copy,
)
from support.marks import extended_except
from support.readers import assert_same_rows, delta_rs_rows, duckdb_rows
from support.statistics import assert_true_statistics
from support.watch import Watch

READERS = {"QueryBuilder": delta_rs_rows, "duckdb": duckdb_rows}


def read(table: Path):
    seen = {name: reader(table) for name, reader in READERS.items() if name in INDEX[table.name]["readers_ok"]}
    assert {len(rows) for rows in seen.values()} == {int(INDEX[table.name]["live_rows"])}
    return seen


def assert_unchanged(table: Path, before):
    for reader, rows in read(table).items():
        assert_same_rows(rows, before[reader])


def assert_compacted(table: Path, done):
    live = log.live_files(table)
    assert done["outcome"] == "committed"
    assert (done["files_before"], done["files_after"]) == (int(INDEX[table.name]["live_files"]), len(live))
    assert len({json.dumps(file["partitionValues"], sort_keys=True) for file in live}) == len(live)
    assert not any(file.get("deletionVector") for file in live)
    assert_true_statistics(table, log.our_files(table))


@pytest.mark.parametrize("name", MAINTAINED)
def test_compact_then_vacuum(name, tmp_path):
    table = writable_copy(name, tmp_path)
    before, inputs = read(table), {log.data_path(table, file) for file in log.live_files(table)}

    assert_compacted(table, cli.report("compact", table, "--verify"))
    assert_unchanged(table, before)
    assert cli.report("compact", table, *cli.NO_SETTLING)["outcome"] == "nothing-to-do"

    replaced = inputs - {log.data_path(table, file) for file in log.live_files(table)}
    assert cli.report("vacuum", table, *cli.NO_RETENTION, *cli.NO_SETTLING)["files_deleted"] >= len(replaced) > 0
    assert not any(path.exists() for path in replaced)
    assert_unchanged(table, before)


@pytest.mark.parametrize("name", MAINTAINED)
def test_readers_load_our_checkpoint_of_the_files_as_we_found_them(name, tmp_path):
    table = writable_copy(name, tmp_path)
    before = read(table)

    assert maintain_with_a_checkpoint(table, *cli.UPKEEP_ONLY)["commits"] == 0

    keep_only_the_checkpoint(table)
    assert_unchanged(table, before)


@pytest.mark.parametrize("layout", [None, "--sort", "--zorder", "--vorder"])
@pytest.mark.parametrize("name", MAINTAINED)
def test_maintain_down_to_our_checkpoint(name, layout, tmp_path):
    table = writable_copy(name, tmp_path)
    before, flags = read(table), [layout] if layout else []
    if layout in ("--sort", "--zorder"):
        if not (columns := orderable_columns(table)):
            first = json.loads(log.metadata(table)["schemaString"])["fields"][0]["name"]
            assert first in cli.report("compact", table, layout, first, status=1)["error"]
            return
        flags.append(",".join(columns[-3:]))

    assert_compacted(table, maintain_with_a_checkpoint(table, "--verify", *cli.NO_SETTLING, *flags))

    keep_only_the_checkpoint(table)
    assert_unchanged(table, before)


@pytest.mark.parametrize("name", extended_except(MAINTAINED, ["dv-partitioned-with-checkpoint"]))
def test_maintain_with_the_default_wait_for_spark(name, tmp_path):
    table = writable_copy(name, tmp_path)
    before = read(table)

    assert_compacted(table, maintain_with_a_checkpoint(table, "--verify"))

    keep_only_the_checkpoint(table)
    assert_unchanged(table, before)


@pytest.mark.parametrize("layout", [None, "--zorder"])
@pytest.mark.parametrize("name", [pytest.param(name, marks=pytest.mark.extended) for name in MAINTAINED])
def test_workers_share_the_rewrite(name, layout, tmp_path):
    (tmp_path / "lake").mkdir()
    watch = Watch(tmp_path / "lake", tmp_path / "state")
    watch.once()
    table = writable_copy(name, watch.root)
    before, columns = read(table), orderable_columns(table)
    flags = [layout, ",".join(columns[-2:])] if layout and columns else []
    # So few files to an output that even these tables are worth dividing.
    flags += ["--all", "--max-files", "2", "--verify", *cli.NO_SETTLING]

    job = watch.report("compact", table, "--enqueue", "--workers", 4, *flags)["id"]
    watch.once("--cold-after", "36500d", "--max-deleted", "none", *cli.NO_SETTLING)

    assert watch.report("history", "--job", job)["jobs"][0]["outcome"] == "committed"
    assert_true_statistics(table, log.our_files(table))
    assert_unchanged(table, before)


def test_the_undocumented_liquid_feature_is_refused(tmp_path):
    table = writable_copy(REFUSED, tmp_path)
    untouched = log.contents(table)

    for command in (["compact"], ["vacuum", *cli.NO_RETENTION], ["maintain", *cli.NO_RETENTION]):
        assert "feature liquid" in cli.report(*command, table, status=1)["error"]

    assert log.contents(table) == untouched
