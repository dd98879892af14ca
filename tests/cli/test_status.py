"""`dredger status` says why each table is or is not being compacted."""

import re
import shutil

import pytest

from support import cli, log, tables
from support.net import wait_until


def test_each_table_has_a_state_and_a_reason(lake, watch):
    tables.small_files(lake / "compacted")
    tables.small_files(lake / "few", 3)
    tables.small_files(lake / "scratch" / "excluded")
    tables.small_files(lake / "disabled", properties={"dredger.enabled": "false"})
    tables.small_files(lake / "no-auto", properties={"delta.autoOptimize.autoCompact": "false"})
    tables.cluster_by(tables.small_files(lake / "clustered"), "id")
    tables.small_files(lake / "refused", features=["catalogManaged"])
    tables.small_files(lake / "bad-setting", properties={"dredger.targetSize": "huge"})
    watch.put_rules('[[rule]]\npath = "scratch"\nexclude = true\n')
    watch.once(status=None)

    found = watch.tables()

    expected = {
        "compacted": ("healthy", "nothing to compact"),
        "few": ("healthy", "has 3 small files; a job starts at 4"),
        "excluded": ("excluded", '"scratch"'),
        "disabled": ("disabled", "enabled"),
        "no-auto": ("disabled", "autoCompact"),
        "clustered": ("disabled", "clustered: needs dredger.enabled=true"),
        "refused": ("refused", "catalogManaged"),
        "bad-setting": ("refused", "dredger.targetSize"),
    }
    assert {name: entry["state"] for name, entry in found.items()} == {name: it[0] for name, it in expected.items()}
    for name, (_, words) in expected.items():
        assert words in found[name]["reason"]


def test_the_text_has_the_mode_a_time_columns_and_totals(lake, watch):
    tables.small_files(lake / "a", 3)
    tables.small_files(lake / "b", 2)
    watch.once()

    text = watch.text("status")

    assert re.search(r"as of \d{4}-\d\d-\d\d \d\d:\d\d UTC\nMode compact, not paused", text)
    assert re.search(r"^TABLE +STATE +SMALL FILES", text, re.MULTILINE)
    assert re.search(r"^Total: 2 tables +5 ", text, re.MULTILINE)


def test_in_observe_mode_a_table_stays_due(lake, watch):
    tables.small_files(lake / "t")
    watch.once("--mode", "observe")
    entry = watch.tables()["t"]
    assert (entry["state"], entry["partitions_due"]) == ("due", 1)
    assert "the mode is observe" in entry["reason"]


def test_a_table_that_waits_for_its_writer_says_until_when(lake, watch):
    table = tables.small_files(lake / "t", 5)
    merge = {"timestamp": log.now_millis(), "operation": "MERGE", "operationMetrics": {"executionTimeMs": "60000"}}
    log.append_commit(table, [{"commitInfo": merge}, tables.removal(log.live_files(table)[0])])

    with watch.running():
        wait_until(lambda: list(watch.state.rglob("ledger.json")), "the first count")
        entry = watch.tables()["t"]

    assert entry["state"] == "waiting"
    assert re.search(r"waiting until \d\d:\d\d UTC .*MERGE", entry["reason"])


def test_a_table_is_working_while_its_job_runs(lake, watch):
    tables.small_files(lake / "t", 40, 20_000)
    with watch.running("--compression", "gzip"):
        wait_until(lambda: list(watch.state.rglob("ledger.json")), "the first count", interval=0.01)
        wait_until(lambda: watch.tables()["t"]["state"] == "working", "the job", interval=0.01)
        wait_until(lambda: watch.tables()["t"]["state"] == "healthy", "its end")
    assert len(log.live_files(lake / "t")) == 1


@pytest.mark.parametrize(("rules", "paused", "error"), [("paused = true", True, None), ("pause = 1", False, "pause")])
def test_a_pause_or_broken_rules_show_and_the_figures_are_marked(lake, watch, rules, paused, error):
    tables.small_files(lake / "t", 3)
    watch.once()
    watch.put_rules(rules)

    status = watch.report("status")

    (entry,) = status["tables"]
    assert (status["paused"], entry["state"]) == (paused, "paused")
    assert error in status["rules_error"] if error else status["rules_error"] is None
    assert "not kept up" in entry["stale"]


def test_figures_that_are_behind_say_so(lake, watch):
    table = tables.small_files(lake / "t", 3)
    watch.once()
    assert watch.tables()["t"]["stale"] is None

    tables.append(table, tables.events(1))

    entry = watch.tables()["t"]
    assert (entry["state"], entry["small_files"], entry["stale"]) == ("due", 3, "1 commit not counted yet")
    assert "no watch has run since" in entry["reason"]


def test_dropped_and_mistyped_tables_are_not_listed(lake, watch):
    tables.small_files(lake / "kept")
    dropped = tables.small_files(lake / "dropped")
    watch.once()
    watch.report("compact", dropped, "--enqueue")
    shutil.rmtree(dropped)
    watch.once(status=None)
    assert watch.tables().keys() == {"kept"}


def test_a_refusal_clears_once_it_no_longer_holds(lake, watch):
    table = tables.small_files(lake / "t", 2, properties={"dredger.targetSize": "huge"})
    watch.once(status=None)
    assert watch.tables()["t"]["last_refusal"]

    tables.set_properties(table, {"dredger.targetSize": "64m"})
    watch.once()

    entry = watch.tables()["t"]
    assert (entry["state"], entry["last_refusal"]) == ("healthy", None)


def test_a_folder_that_no_watch_has_used_is_named(tmp_path):
    assert str(tmp_path) in cli.run("status", "--state", tmp_path, status=1).stderr


@pytest.mark.parametrize(
    ("files", "properties", "words"),
    [(3, {}, "the fullest has 3 files"), (0, {}, "no files"), (40, {"dredger.enabled": "false"}, "enabled")],
)
def test_compact_auto_says_why_it_did_nothing(table, files, properties, words):
    tables.small_files(table, files, properties=properties)
    assert words in cli.report("compact", table, "--auto")["reason"]
    assert words in cli.run("compact", table, "--auto").stdout


def test_a_second_watch_does_not_change_what_status_says_of_the_first(watch):
    with watch.running():
        wait_until((watch.state / "watch.json").exists, "the watch")
        watch.once("--mode", "observe")
        status = watch.report("status")
    assert (status["mode"], status["warnings"]) == ("compact", [])


def test_a_table_whose_last_job_failed_says_so(lake, watch):
    table = tables.small_files(lake / "t", 5)
    (lost := log.data_path(table, log.live_files(table)[0])).unlink()
    watch.once(status=1)
    assert lost.name in watch.tables()["t"]["reason"]
