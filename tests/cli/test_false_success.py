"""Work that was not done is never reported as done."""

import pytest

from support import cli, hadoop_table, log, tables


@pytest.mark.parametrize("command", ["compact", "vacuum", "maintain"])
def test_a_store_that_never_answers_within_the_time_limit_is_an_error(command):
    # Unless a test says otherwise, the endpoint is a closed port.
    assert "s3://lake/t" in cli.report(command, "s3://lake/t", "--time-limit", "100ms", status=1)["error"]


@pytest.mark.parametrize("mode", [[], ["--lite"]], ids=["full", "lite"])
def test_an_unknown_cursor_is_reported_and_skips_nothing(table, mode):
    tables.remove(table, log.live_files(tables.small_files(table)))
    log.age(table, 8 * log.DAY)

    done = cli.report("vacuum", table, *mode, "--resume-from", "zzz-typo")

    assert list(table.glob("*.parquet")) == []
    assert any("zzz-typo" in warning for warning in done["warnings"])


def test_a_table_is_failing_until_a_job_succeeds(lake, watch):
    table = tables.small_files(lake / "t", 2)
    (manifest := table / "_symlink_format_manifest" / "manifest").parent.mkdir()
    manifest.write_bytes(b"\xff\xfe\x00")

    watch.once("--mode", "compact-and-vacuum", status=1)
    assert watch.tables()["t"]["state"] == "failing"

    manifest.unlink()
    watch.once("--mode", "compact-and-vacuum")
    assert watch.tables()["t"]["state"] == "healthy"


def test_a_search_names_an_iceberg_table_that_it_has_no_catalog_for(lake, watch):
    hadoop_table.create(lake / "orders", tables.EVENTS).append(tables.events(1)[0])
    tables.small_files(lake / "events")
    untouched = log.contents(lake / "orders")

    entries = cli.report("compact", lake, "--recursive")["tables"]
    examined = cli.report("doctor", lake, status=None)["tables"]
    watch.once()

    assert sorted(entry["outcome"] for entry in entries) == ["committed", "needs-catalog"]
    assert ["catalog" in entry["error"] for entry in examined if "orders" in entry["table"]] == [True]
    assert any("orders" in warning for warning in watch.report("status")["warnings"])
    assert log.contents(lake / "orders") == untouched
