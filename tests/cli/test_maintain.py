"""`dredger maintain`, and the log upkeep that only it runs from the command line."""

import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from support import cli, log, tables
from support.log import DAY
from support.readers import assert_same_rows, delta_rs_rows, duckdb_rows
from support.tables import grow

# Nothing reaches a threshold or goes cold, so only vacuum and log upkeep have work.
UPKEEP_ONLY = ("--auto", "--min-files", "1000", "--cold-after", "1000d")


def with_old_history(table, properties=None, features=()):
    """Versions 0 to 7 are 40 days old, with checkpoints at 3 and 5; 8 and 9 are new, with a checkpoint at 9."""
    tables.create(table, tables.EVENTS, properties=properties, features=features)
    tables.checkpoint(grow(table, 3))
    tables.checkpoint(grow(table, 2))
    log.age(grow(table, 2), 40 * DAY)
    tables.checkpoint(grow(table, 2))
    return table


def test_it_compacts_vacuums_and_checkpoints_in_one_go(table):
    rows = delta_rs_rows(grow(tables.create(table, tables.EVENTS), 12))
    untouched = log.contents(table)

    plan = cli.report("maintain", table, "--dry-run", *cli.NO_RETENTION)
    assert log.contents(table) == untouched
    done = cli.report("maintain", table, *cli.NO_RETENTION)

    assert (plan["compact"]["outcome"], plan["vacuum"]["outcome"]) == ("dry-run", "dry-run")
    assert (done["compact"]["files_removed"], done["vacuum"]["files_deleted"], done["log"]["checkpoint"]) == (
        12,
        12,
        13,
    )
    assert len(list(table.glob("*.parquet"))) == 1
    assert json.loads((table / "_delta_log" / "_last_checkpoint").read_text())["version"] == 13
    log.drop_log_before(table, 13)
    assert_same_rows(delta_rs_rows(table), rows)
    assert_same_rows(duckdb_rows(table), rows)


@pytest.mark.parametrize(("properties", "interval"), [({}, 10), ({"delta.checkpointInterval": "3"}, 3)])
def test_a_checkpoint_is_written_only_when_due(table, properties, interval):
    tables.checkpoint(grow(tables.create(table, tables.EVENTS, properties=properties), 1))
    assert cli.report("maintain", grow(table, interval - 1), *UPKEEP_ONLY)["log"]["checkpoint"] is None
    assert cli.report("maintain", grow(table, 1), *UPKEEP_ONLY)["log"]["checkpoint"] == interval + 1
    assert log.checkpoints(table) == [1, interval + 1]


def test_a_checkpoint_keeps_what_writers_need_and_has_no_page_indexes(table):
    expired, recent, _ = log.live_files(tables.small_files(table, 3, features=["domainMetadata"]))
    tables.remove(table, [expired])
    log.age(table, 8 * DAY)
    tables.remove(table, [recent])
    for version, removed in [(1, False), (2, True)]:
        domains = [{"domain": "kept", "removed": False}, {"domain": "dropped", "removed": removed}]
        actions = [{"domainMetadata": {**domain, "configuration": str(version)}} for domain in domains]
        tables.commit(table, [{"txn": {"appId": "stream", "version": version}}, *actions])
    log.make_checkpoint_due(table)

    log.drop_log_before(table, cli.report("maintain", table, *UPKEEP_ONLY)["log"]["checkpoint"])

    actions = log.history(table)
    assert [file["path"] for file in log.of_kind(actions, "remove")] == [recent["path"]]
    assert [(d["domain"], d["configuration"]) for d in log.of_kind(actions, "domainMetadata")] == [("kept", "2")]
    assert DeltaTable(table).transaction_version("stream") == 2
    (checkpoint,) = table.glob("_delta_log/*.checkpoint.parquet")
    group = pq.read_metadata(checkpoint).row_group(0)
    assert not any(c.has_column_index or c.has_offset_index for c in map(group.column, range(group.num_columns)))


@pytest.mark.parametrize(("as_json", "as_struct"), [(True, False), (False, True), (True, True)])
def test_checkpoint_statistics_take_the_form_that_the_table_asks_for(table, as_json, as_struct):
    forms = {"delta.checkpoint.writeStatsAsJson": as_json, "delta.checkpoint.writeStatsAsStruct": as_struct}
    log.make_checkpoint_due(tables.small_files(table, properties={k: str(v).lower() for k, v in forms.items()}))

    log.drop_log_before(table, cli.report("maintain", table)["log"]["checkpoint"])

    (file,) = log.of_kind(log.history(table), "add")
    assert (bool(file.get("stats")), bool(file.get("stats_parsed"))) == (as_json, as_struct)
    assert (file.get("stats_parsed") or json.loads(file["stats"]))["maxValues"]["id"] == 79
    assert len(delta_rs_rows(table, where="id >= 79")) == 1


def test_decimal_partition_values_are_parsed_as_java_spells_them(table):
    spellings = ["0E-8", "1.2E-7", "-1E-8", "12.50000000", "3"]
    schema = tables.EVENTS.append(pa.field("rate", pa.decimal128(18, 8)))
    tables.create(table, schema, properties={"delta.checkpoint.writeStatsAsStruct": "true"})
    tables.commit(table, [{"metaData": {**log.metadata(table), "partitionColumns": ["rate"]}}])
    for spelling in spellings:
        tables.append(table, tables.events(1), {"rate": spelling})
    log.make_checkpoint_due(table)

    log.drop_log_before(table, cli.report("maintain", table)["log"]["checkpoint"])

    files = log.of_kind(log.history(table), "add")
    assert sorted(file["partitionValues_parsed"]["rate"] for file in files) == sorted(map(Decimal, spellings))


def test_replacing_the_checkpoint_hint_removes_its_stale_hadoop_checksum(table):
    tables.checkpoint(tables.small_files(table))
    checksum = table / "_delta_log" / "._last_checkpoint.crc"
    checksum.write_bytes(b"crc\0")

    assert cli.report("maintain", grow(table, 10), *UPKEEP_ONLY)["log"]["checkpoint"] == 11
    assert not checksum.exists()


def test_a_table_with_v2_checkpoints_gets_one(table):
    tables.small_files(table, properties={"delta.checkpointPolicy": "v2"}, features=["v2Checkpoint"])
    log.make_checkpoint_due(table)
    log.drop_log_before(table, version := cli.report("maintain", table)["log"]["checkpoint"])
    assert [action["version"] for action in log.of_kind(log.history(table), "checkpointMetadata")] == [version]
    assert len(duckdb_rows(table)) == 80


def test_expired_log_files_go_and_every_retained_version_still_loads(table):
    folder = with_old_history(table) / "_delta_log"
    expired = [folder / f"{2:020}.crc", folder / f"{1:020}.{2:020}.compacted.json"]
    for path in [*expired, folder / "notes.txt"]:
        path.write_text("{}")

    done = cli.report("maintain", table, *UPKEEP_ONLY)

    assert (log.versions(table), log.checkpoints(table)) == ([5, 6, 7, 8, 9], [5, 9])
    assert done["log"]["log_files_deleted"] == 5 + 1 + len(expired)
    assert (folder / "notes.txt").exists() and not any(path.exists() for path in expired)
    assert [len(delta_rs_rows(table, version)) for version in range(5, 10)] == [100, 120, 140, 160, 180]


@pytest.mark.parametrize(
    ("properties", "flags"),
    [
        ({"delta.enableExpiredLogCleanup": "false"}, []),
        ({"delta.logRetentionDuration": "interval 60 days"}, []),
        ({"dredger.logUpkeep": "false"}, []),
        ({}, ["--retain", "60d"]),
        ({}, ["--dry-run"]),
    ],
)
def test_the_log_is_kept_when_asked(table, properties, flags):
    cli.run("maintain", with_old_history(table, properties), *UPKEEP_ONLY, *flags)
    assert log.versions(table) == list(range(10))


def test_vacuum_alone_does_no_log_upkeep(table):
    cli.run("vacuum", grow(with_old_history(table), 10))
    assert (log.versions(table), log.checkpoints(table)) == (list(range(20)), [3, 5, 9])


def test_commits_are_kept_until_a_checkpoint_covers_the_oldest_retained_version(table):
    log.age(grow(tables.create(table, tables.EVENTS), 5), 40 * DAY)
    done = cli.report("maintain", grow(table, 6), *UPKEEP_ONLY)
    assert (done["log"]["checkpoint"], done["log"]["log_files_deleted"]) == (11, 0)
    assert len(delta_rs_rows(table, 5)) == 100


def test_commits_are_kept_when_the_checkpoint_that_would_replace_them_is_damaged(table):
    (with_old_history(table) / "_delta_log" / f"{5:020}.checkpoint.parquet").write_bytes(b"PAR1 cut short")
    cli.run("maintain", table, *UPKEEP_ONLY, status=None)
    assert set(log.versions(table)) >= set(range(3, 10))


@pytest.mark.parametrize(("protected_below", "oldest"), [(7, 0), (5, 5)])
def test_checkpoint_protection_is_all_or_nothing(table, protected_below, oldest):
    with_old_history(table)
    tables.commit(table, [tables.protocol_with(["checkpointProtection"])])
    tables.set_properties(table, {"delta.requireCheckpointProtectionBeforeVersion": str(protected_below)})
    cli.run("maintain", table, *UPKEEP_ONLY)
    assert log.versions(table)[0] == oldest
