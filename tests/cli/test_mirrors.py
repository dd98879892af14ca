"""XTable, OneLake and UniForm describe one table's files in a second format. Only the original is maintained."""

import json

import pytest

from support import cli, hadoop_table, log, tables
from support.cli import NO_RETENTION
from support.log import DAY
from support.readers import delta_rs_rows

HADOOP = ("--catalog", "hadoop")
IDS = list(range(80))


def synced_from(original):
    mark = {"lastInstantSynced": "2026-01-01T00:00:00Z", "version": 0, "sourceTableFormat": original}
    return {"XTABLE_METADATA": json.dumps(mark)}


def iceberg_table(folder):
    writer = hadoop_table.create(folder, tables.EVENTS)
    for part in tables.events(4):
        writer.append(part)
    return folder


def delta_mirror(original, place, properties=None, tags=None):
    """A log in `place` that names the files of an Iceberg table."""
    tables.create(place, tables.EVENTS, properties=properties)
    common = {"partitionValues": {}, "modificationTime": log.now_millis(), "dataChange": True}
    files = [
        {"add": {"path": str(path.relative_to(place)), "size": path.stat().st_size, **common}}
        for path in (original / "data").glob("*.parquet")
    ]
    log.append_commit(place, [log.commit_info(tags=tags or {}), *files])
    return place


def iceberg_mirror(original, properties):
    """Iceberg metadata in a Delta table's folder that names its files."""
    writer = hadoop_table.create(original, tables.EVENTS, properties)
    writer.add_files([str(log.data_path(original, file)) for file in log.live_files(original)])
    return original


def assert_refused(folder, *target):
    log.age(folder, 30 * DAY)
    untouched = log.contents(folder)
    for command in (["compact"], ["vacuum", *NO_RETENTION], ["maintain", *NO_RETENTION]):
        assert "mirror" in cli.report(*command, *target, status=1)["error"].replace(str(folder), "")
    assert log.contents(folder) == untouched


@pytest.mark.parametrize(
    ("properties", "tags", "file"),
    [
        pytest.param(synced_from("ICEBERG"), None, None, id="XTable's property"),
        pytest.param(None, synced_from("ICEBERG"), None, id="XTable's tag"),
        pytest.param({"ONETABLE_LAST_INSTANT_SYNCED": "2024-01-01T00:00:00Z"}, None, None, id="XTable's beta"),
        pytest.param(None, None, "latest_conversion_log.txt", id="OneLake"),
    ],
)
def test_a_delta_mirror_is_refused(table, properties, tags, file):
    delta_mirror(iceberg_table(table), table, properties, tags)
    if file:
        (table / "_delta_log" / file).write_text("Status: Succeeded")

    assert_refused(table, table)


@pytest.mark.parametrize(
    ("properties", "file"),
    [
        pytest.param(synced_from("DELTA"), None, id="XTable"),
        pytest.param({"delta-version": "1", "delta-timestamp": "1767225600000"}, None, id="UniForm"),
        pytest.param({}, "latest_conversion_log.txt", id="OneLake"),
    ],
)
def test_an_iceberg_mirror_is_refused(table, properties, file):
    iceberg_mirror(tables.small_files(table), properties)
    if file:
        (table / "metadata" / file).write_text("Status: Succeeded")

    assert_refused(table, table, *HADOOP)


@pytest.mark.parametrize("place", ["data", "."])
@pytest.mark.parametrize("is_watched", [False, True], ids=["recursive", "watch"])
def test_a_run_over_the_lake_leaves_an_iceberg_original_readable(lake, watch, place, is_watched):
    original = iceberg_table(lake / "orders")
    mirror = delta_mirror(original, original / place, synced_from("ICEBERG"))
    neighbour = tables.small_files(lake / "neighbour")

    for _ in range(2):
        log.age(lake, 8 * DAY)
        if is_watched:
            watch.once("--mode", "compact-and-vacuum", status=None)
        else:
            cli.run("maintain", lake, "--recursive", status=None)

    assert hadoop_table.ids(original) == IDS
    assert (log.our_versions(mirror), log.our_versions(neighbour)) == ([], [2])


def test_a_delta_original_is_maintained_and_what_its_mirror_names_is_kept(table):
    iceberg_mirror(tables.small_files(table), synced_from("DELTA"))
    (unmirrored,) = tables.append(table, tables.events(1, first_id=80))

    assert cli.report("compact", table)["files_removed"] == 5
    log.age(table, 8 * DAY)
    cli.run("vacuum", table)

    assert hadoop_table.ids(table) == IDS
    assert not log.data_path(table, unmirrored).exists()
    assert len(delta_rs_rows(table)) == 100


@pytest.mark.parametrize("place", ["data", "."])
def test_an_iceberg_original_is_maintained_and_what_its_mirror_names_is_kept(table, place):
    mirror = delta_mirror(iceberg_table(table), table / place, synced_from("ICEBERG"))

    assert cli.report("compact", table, *HADOOP)["files_removed"] == 4
    log.age(table, 8 * DAY)
    cli.run("vacuum", table, *HADOOP, *NO_RETENTION)

    assert hadoop_table.ids(table) == IDS
    assert sorted(row["id"] for row in delta_rs_rows(mirror)) == IDS


@pytest.mark.parametrize("name", ["notes.json", "schema.metadata.json"])
def test_a_metadata_folder_alone_makes_no_mirror(table, name):
    (tables.small_files(table) / "metadata").mkdir()
    (table / "metadata" / name).write_text('{"owner": "finance"}')

    done = cli.report("maintain", table, *NO_RETENTION)

    assert (done["compact"]["files_removed"], done["vacuum"]["files_deleted"]) == (4, 4)
    assert (table / "metadata" / name).exists()


def test_nothing_is_deleted_from_a_folder_that_hudi_shares(table):
    tables.remove(table, log.live_files(tables.small_files(table))[:1])
    (table / ".hoodie").mkdir()
    (table / ".hoodie" / "hoodie.properties").write_text("hoodie.table.name=orders\n")
    log.age(table, 30 * DAY)

    done = cli.run("vacuum", table, status=None)

    assert len(list(table.glob("*.parquet"))) == 4
    assert "hudi" in (done.stdout + done.stderr).lower().replace(str(table).lower(), "")
