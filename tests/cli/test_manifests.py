"""Symlink manifests, which Athena and Presto read in place of the log."""

import pytest

from support import cli, log, tables


@pytest.fixture
def dead(table):
    """Two files that were removed a month ago."""
    files = log.live_files(tables.partitioned(table, {"50% off": 3}))[:2]
    tables.remove(table, files)
    log.age(table, 30 * log.DAY)
    return [log.data_path(table, file) for file in files]


@pytest.fixture
def manifest(table, dead):
    path = table / "_symlink_format_manifest" / "day=50%25 off" / "manifest"
    path.parent.mkdir(parents=True)
    return path


@pytest.mark.parametrize("mode", [[], ["--lite"]], ids=["full", "lite"])
@pytest.mark.parametrize("line", ["file:{}\n", "file://{}\r\n", "s3a://another-name{}"])
def test_a_file_is_kept_for_as_long_as_a_manifest_names_it(table, dead, manifest, mode, line):
    manifest.write_text(line.format(dead[0]))
    (warning,) = cli.report("vacuum", table, *mode)["warnings"]
    assert [file.exists() for file in dead] == [True, False]
    assert "day=50%25 off/manifest is out of date" in warning

    manifest.write_text(line.format(log.data_path(table, log.live_files(table)[0])))
    cli.run("vacuum", table, *mode)
    assert not dead[0].exists()


def test_a_manifest_that_cannot_be_read_stops_the_vacuum(table, dead, manifest):
    manifest.write_bytes(b"\xff\xfe")
    assert "manifest" in cli.report("vacuum", table, status=1)["error"]
    assert all(file.exists() for file in dead)


ASKS_FOR_MANIFESTS = {"delta.compatibility.symlinkFormatManifest.enabled": "TRUE"}


def listed(table):
    """The lines of every manifest, by its folder."""
    paths = (table / "_symlink_format_manifest").rglob("manifest")
    return {path.parent.name: sorted(path.read_text().splitlines()) for path in paths}


def live(table, day, start="file:"):
    files = [file for file in log.live_files(table) if file["partitionValues"]["day"] == day]
    return sorted(f"{start}{log.data_path(table, file)}" for file in files)


def test_a_table_without_any_gets_them_all_at_its_first_commit(table):
    tables.partitioned(table, {"a:b": 3, "c": 1}, ASKS_FOR_MANIFESTS)
    cli.run("maintain", table, "--dry-run")
    assert listed(table) == {}

    cli.run("compact", table)

    assert listed(table) == {"day=a%3Ab": live(table, "a:b"), "day=c": live(table, "c")}


def test_a_commit_rewrites_its_own_partitions_in_the_scheme_that_is_there(table):
    tables.partitioned(table, {"a": 3, "b": 1}, ASKS_FOR_MANIFESTS)
    other = table / "_symlink_format_manifest" / "day=b" / "manifest"
    other.parent.mkdir(parents=True)
    other.write_text(f"file://{table}/day=b/stale.parquet\n")

    cli.run("compact", table)

    assert listed(table) == {"day=a": live(table, "a", "file://"), "day=b": [f"file://{table}/day=b/stale.parquet"]}


def test_vacuum_repairs_them_before_it_deletes(table):
    tables.partitioned(table, {"emptied": 1, "garbled": 1, "grown": 1}, ASKS_FOR_MANIFESTS)
    cli.run("vacuum", table)
    tables.remove(table, log.live_files(table)[:1])
    tables.append(table, tables.events(1), {"day": "grown"})
    assert "a real run repairs it" in cli.report("vacuum", table, *cli.NO_RETENTION, "--dry-run")["warnings"][0]
    (table / "_symlink_format_manifest" / "day=garbled" / "manifest").write_bytes(b"\xff")

    done = cli.report("vacuum", table, *cli.NO_RETENTION)

    assert (done["files_deleted"], done["warnings"]) == (1, [])
    assert listed(table) == {"day=garbled": live(table, "garbled"), "day=grown": live(table, "grown")}


def test_a_folder_that_delta_rs_named_stays_where_its_readers_know_it(table):
    tables.partitioned(table, {"new york": 3}, ASKS_FOR_MANIFESTS)
    manifest = table / "_symlink_format_manifest" / "day=new%20york" / "manifest"
    manifest.parent.mkdir(parents=True)
    manifest.write_text("")

    cli.run("maintain", table)

    assert listed(table) == {"day=new%20york": live(table, "new york")}


def test_a_manifest_that_cannot_be_written_is_a_failure_and_the_commit_stands(table):
    tables.small_files(table, properties=ASKS_FOR_MANIFESTS)
    (table / "_symlink_format_manifest").write_text("not a folder")

    done = cli.report("compact", table, status=1)

    assert done["commits"] == 1
    assert "_symlink_format_manifest" in done["failures"][0]["error"]


def test_deleted_rows_are_never_listed_as_live(table):
    tables.small_files(table, properties=ASKS_FOR_MANIFESTS, features=["deletionVectors"])
    tables.delete_rows(table, log.live_files(table)[0], [1])

    assert "deleted rows" in cli.report("vacuum", table, status=1)["failures"][0]["error"]
    assert listed(table) == {}
