"""Vacuum and symlink manifests, which Athena and Presto read in place of the log."""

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
