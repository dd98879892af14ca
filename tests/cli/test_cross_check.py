"""The second opinion of `deltalake`, before vacuum and log cleanup delete anything."""

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from support import cli, log, tables


@pytest.fixture
def checkpoint(table):
    tables.small_files(table)
    return table / "_delta_log" / f"{tables.checkpoint(table):020}.checkpoint.parquet"


def lose_a_file(table, checkpoint):
    """Takes a live file out of the checkpoint, and returns its path."""
    lost = log.live_files(table)[0]["path"]
    actions = pq.read_table(checkpoint)
    is_lost = pc.fill_null(pc.equal(pc.struct_field(actions["add"], "path"), lost), False)
    pq.write_table(actions.filter(pc.invert(is_lost)), checkpoint)
    (table / "_delta_log" / "_last_checkpoint").unlink()
    return table / lost


@pytest.fixture
def disputed(table, checkpoint):
    """Of two checkpoints of one version, Dredger reads the one that lacks this file, and `deltalake` the other."""
    actions = pq.read_table(checkpoint)
    for number, part in enumerate([actions[:2], actions[2:]], start=1):
        pq.write_table(part, checkpoint.with_suffix(f".{number:010}.{2:010}.parquet"))
    lost = lose_a_file(table, checkpoint)
    log.age(table, 10 * log.DAY)
    return lost


@pytest.mark.parametrize("flags", [[], ["--dry-run"]], ids=["for real", "dry run"])
def test_a_file_that_deltalake_reads_as_live_stops_the_vacuum(table, disputed, flags):
    before = log.contents(table)

    error = cli.report("vacuum", table, *flags, status=1)["error"]

    assert disputed.name in error and "deltalake reads it as live" in error
    assert log.contents(table) == before


def test_it_can_be_turned_off(table, disputed):
    assert cli.report("vacuum", table, "--cross-check=false")["cross_checked"] is False
    assert not disputed.exists()


def test_a_table_that_deltalake_cannot_read_is_vacuumed_with_a_warning(table):
    tables.remove(table, log.live_files(tables.small_files(table, features=["collations"]))[:1])
    protocol = {**log.protocol(table), "readerFeatures": ["checkConstraints"], "minReaderVersion": 3}
    tables.commit(table, [{"protocol": protocol}])

    done = cli.report("vacuum", table, *cli.NO_RETENTION)

    assert (done["files_deleted"], done["cross_checked"]) == (1, False)
    assert [warning for warning in done["warnings"] if "deltalake could not read the table" in warning]


@pytest.mark.usefixtures("checkpoint")
def test_log_cleanup_says_that_it_was_cross_checked(table):
    log.age(table, 60 * log.DAY)

    done = cli.report("maintain", table, *cli.UPKEEP_ONLY)["log"]

    assert (done["log_files_deleted"], done["cross_checked"], done["warnings"]) == (1, True, [])


def test_a_checkpoint_that_lacks_a_file_does_not_become_the_only_record(table, checkpoint):
    lost = lose_a_file(table, checkpoint)
    log.age(table, 60 * log.DAY)

    (failure,) = cli.report("maintain", table, *cli.UPKEEP_ONLY, "--lite", status=1)["vacuum"]["failures"]

    assert lost.name in failure["error"] and "cross-check" in failure["error"]
    assert log.versions(table) == [0, 1]


@pytest.mark.parametrize("later_checkpoints", [0, 2])
def test_a_file_that_a_checkpoint_has_lost_is_no_orphan(table, checkpoint, later_checkpoints):
    lost = lose_a_file(table, checkpoint)
    for number in range(later_checkpoints):
        tables.append(table, tables.events(1, first_id=1000 * (number + 1)))
        tables.checkpoint(table)
    log.age(table, 10 * log.DAY)

    assert lost.name in cli.report("vacuum", table, status=1)["error"]
    assert lost.exists()

    # The remedy that the error gives.
    for path in (table / "_delta_log").glob("*.checkpoint.*"):
        path.unlink()
    assert cli.report("vacuum", table)["files_deleted"] == 0
