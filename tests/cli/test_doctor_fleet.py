"""What `doctor` says of automatic work, and of many tables."""

from pathlib import Path

import pytest

from support import cli, log, tables


def codes(diagnosis):
    return [finding["code"] for finding in diagnosis["findings"]]


@pytest.mark.parametrize(
    ("rules", "properties", "code", "vacuums"),
    [
        ('[[rule]]\npath = "t"\nexclude = true', {}, "excluded", False),
        ("paused = true", {}, "paused", False),
        ("", {"dredger.enabled": "false"}, "disabled", False),
        ("", {"delta.autoOptimize.autoCompact": "false"}, "disabled", True),
    ],
)
def test_it_shows_what_keeps_automatic_work_away(lake, watch, rules, properties, code, vacuums):
    table = tables.small_files(lake / "t", 2, properties=properties)
    watch.put_rules(rules)
    watch.once()

    diagnosis = watch.report("doctor", table)

    assert codes(diagnosis) == [code]
    assert (diagnosis["automatic"]["compacts"], diagnosis["automatic"]["vacuums"]) == (False, vacuums)


def test_compaction_is_off_where_its_order_would_be_refused(table):
    tables.small_files(table, properties={"dredger.sort": "no_such_column"})
    automatic = cli.report("doctor", table, status=None)["automatic"]
    assert (automatic["compacts"], automatic["vacuums"]) == (False, True)
    assert "no_such_column" in automatic["reason"]


def test_it_shows_a_clustered_tables_columns_and_its_opt_in(table):
    tables.cluster_by(tables.small_files(table), "id")
    diagnosis = cli.report("doctor", table)
    assert diagnosis["clustering_columns"] == ["id"] and "needs-opt-in" in codes(diagnosis)

    tables.set_properties(table, {"dredger.enabled": "true"})
    assert cli.report("doctor", table)["automatic"]["compacts"] is True


@pytest.mark.parametrize(
    ("properties", "seconds"),
    [
        ({"dredger.retain": "2d"}, 7 * log.DAY),
        ({"dredger.retain": "30d"}, 30 * log.DAY),
        ({"delta.deletedFileRetentionDuration": "interval 1 hour"}, None),
    ],
)
def test_it_gives_the_retention_that_automatic_runs_will_use(table, properties, seconds):
    diagnosis = cli.report("doctor", tables.small_files(table, properties=properties))
    assert diagnosis["automatic"]["retention_seconds"] == seconds


def test_it_finds_a_live_file_that_is_missing(table):
    lost = log.live_files(tables.small_files(table))[1]
    assert "missing-files" not in codes(cli.report("doctor", table))

    log.data_path(table, lost).unlink()

    first = cli.report("doctor", table)["findings"][0]
    assert first["code"] == "missing-files" and lost["path"] in first["message"]


def test_a_prefix_is_ranked_worst_first_with_shared_findings_once(lake, tmp_path):
    for name, files in {"a-fine": 1, "b-some": 35, "c-many": 60, "d-broken": 2}.items():
        tables.small_files(lake / name, files)
    log.data_path(lake / "d-broken", log.live_files(lake / "d-broken")[0]).unlink()
    (rules := tmp_path / "rules.toml").write_text("paused = true")

    checkup = cli.report("doctor", lake, "--rules", rules)

    assert [Path(entry["table"]).name for entry in checkup["tables"]] == ["d-broken", "c-many", "b-some", "a-fine"]
    assert codes(checkup) == ["paused"]
    assert cli.run("doctor", lake, "--rules", rules).stdout.count("  paused: ") == 1
