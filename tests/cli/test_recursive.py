"""`--recursive`, and `watch --once`."""

from pathlib import Path

import pytest

from support import cli, log, tables
from support.tables import with_work


def by_name(report):
    return {Path(entry.get("compact", entry)["table"]).name: entry for entry in report["tables"]}


@pytest.mark.parametrize(("command", "files_left"), [("compact", 6), ("vacuum", 4), ("maintain", 5)])
def test_it_goes_on_past_a_bad_table_and_obeys_the_rules(lake, tmp_path, command, files_left):
    bad, excluded = with_work(lake / "a-bad"), with_work(lake / "legal" / "hold")
    good = [with_work(lake / "b"), with_work(lake / "deep" / "er" / "c")]
    log.commit_path(bad, 1).write_text("{")
    (rules := tmp_path / "rules.toml").write_text('[[rule]]\npath = "legal/"\nexclude = true\n')
    untouched = log.contents(bad), log.contents(excluded)

    done = cli.report(command, lake, "--recursive", "--rules", rules, status=1)

    entries = by_name(done)
    assert (entries.keys(), done["failed"]) == ({"a-bad", "b", "c", "legal"}, 1)
    assert str(bad) in entries["a-bad"]["error"]
    assert entries["legal"]["outcome"] == "excluded"
    assert [len(list(table.glob("*.parquet"))) for table in good] == [files_left] * 2
    assert (log.contents(bad), log.contents(excluded)) == untouched


def test_a_rules_settings_apply_and_a_flag_beats_them(lake, tmp_path):
    (rules := tmp_path / "rules.toml").write_text('[[rule]]\npath = "a"\ncompression = "snappy"\n')
    a, b = tables.small_files(lake / "a"), tables.small_files(lake / "b")

    cli.run("compact", lake, "-r", "--rules", rules)
    assert [log.live_files(table)[0]["path"].split(".")[-2] for table in (a, b)] == ["snappy", "zstd"]

    cli.run("compact", lake, "-r", "--rules", rules, "--all", "--compression", "zstd")
    assert log.live_files(a)[0]["path"].endswith(".zstd.parquet")


def test_paused_rules_stop_it_and_it_says_so(lake, tmp_path):
    (rules := tmp_path / "rules.toml").write_text("paused = true")
    table = tables.small_files(lake / "t")
    assert "paused" in cli.run("compact", lake, "-r", "--rules", rules).stdout
    assert log.our_versions(table) == []


def test_a_folder_without_tables_is_an_error(lake):
    assert str(lake) in cli.run("vacuum", lake, "--recursive", status=1).stderr


def test_watch_once_does_a_full_round_and_exits(lake):
    table = with_work(lake / "t")
    done = cli.report("watch", lake, "--once", "--mode", "compact-and-vacuum")
    assert (done["jobs"], done["failures"]) == (2, 0)
    assert (len(log.live_files(table)), len(list(table.glob("*.parquet")))) == (1, 5)


def test_watch_once_fails_if_a_table_did(lake):
    log.commit_path(tables.small_files(lake / "a"), 1).write_text("{")
    good = tables.small_files(lake / "b", 30)
    assert cli.report("watch", lake, "--once", status=1)["failures"] > 0
    assert len(log.live_files(good)) == 1


@pytest.mark.parametrize("target", [["scratch/a"], ["scratch", "-r"], [".", "-r"]], ids=" ".join)
def test_an_exclusion_holds_whichever_folder_is_named(lake, tmp_path, target):
    (rules := tmp_path / "rules.toml").write_text('[[rule]]\npath = "scratch/**"\nexclude = true\n')
    table = tables.small_files(lake / "scratch" / "a")
    assert "excluded" in cli.run("compact", *target, "--rules", rules, cwd=lake).stdout
    assert "excluded" in cli.run("doctor", target[0], "--rules", rules, cwd=lake).stdout
    assert log.our_versions(table) == []
