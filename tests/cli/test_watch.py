"""`dredger watch`, the whole pipeline in one process, and the rules file that steers it."""

import signal

import pytest

from support import cli, log, tables
from support.net import wait_until
from support.readers import delta_rs_arrow, delta_rs_rows

RULES = """version = 1

[[rule]]
path = "raw/**"
exclude = true

[[rule]]
path = "raw/keep-*"
exclude = false
compression = "snappy"
"""


@pytest.fixture
def rules(tmp_path):
    return tmp_path / "rules.toml"


def watching(lake, *flags):
    return cli.background("watch", lake, "--interval", "50ms", "--min-files", "4", *flags)


def compacted(table, times=1):
    wait_until(lambda: len(log.our_versions(table)) >= times, f"compaction {times} of {table.name}")


def let_polls_pass(lake):
    """Two new tables are found and compacted in turn, so whatever else was due has had its chance."""
    for _ in range(2):
        compacted(tables.small_files(lake / f"witness-{len(list(lake.iterdir()))}"))


def jobs(watch, table):
    return [
        line for line in watch.log() if line.get("message") == "job" and line["table"].rstrip("/").endswith(table.name)
    ]


def test_it_compacts_what_crosses_the_threshold_as_commits_arrive(lake):
    table = tables.partitioned(lake / "sales" / "orders", {"busy": 3, "quiet": 3})
    with watching(lake) as watch:
        let_polls_pass(lake)
        assert log.our_versions(table) == []
        tables.append(table, tables.events(1, first_id=60), {"day": "busy"})
        (job,) = wait_until(lambda: jobs(watch, table), "the job's log line")

    assert (job["level"], job["task"], job["reason"], job["outcome"]) == ("INFO", "compact", "threshold", "committed")
    assert tables.files_per_day(table) == {"busy": 1, "quiet": 3}
    assert len(delta_rs_rows(table)) == 140


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_cleanly_even_during_a_job(lake, how):
    table = tables.small_files(lake / "t", 20, 5_000)
    with watching(lake, "--target-size", "256k", "--compression", "gzip") as watch:
        wait_until(lambda: list(table.glob("dredger-*")), "the first output", interval=0.01)
        assert watch.stop(how) == 0

    assert {path.name for path in table.glob("*dredger-*")} == {file["path"] for file in log.our_files(table)}
    assert sorted(delta_rs_arrow(table)["id"].to_pylist()) == list(range(100_000))


def test_a_cooldown_outlasts_a_restart_with_state(lake, tmp_path):
    table, flags = tables.small_files(lake / "t"), ["--cooldown", "1h", "--state", tmp_path / "state"]
    with watching(lake, *flags) as watch:
        compacted(table)
        tables.append(table, tables.events(4))
        let_polls_pass(lake)
        assert watch.stop() == 0
    with watching(lake, *flags):
        let_polls_pass(lake)
    assert len(log.our_versions(table)) == 1


def test_work_held_back_by_a_cooldown_starts_when_it_ends(lake):
    table = tables.small_files(lake / "t")
    with watching(lake, "--cooldown", "2s"):
        compacted(table)
        tables.append(table, tables.events(4))
        compacted(table, times=2)
    assert len(delta_rs_rows(table)) == 160


@pytest.mark.parametrize(("flags", "files"), [([], 1), (["--peak-hours", "0-24"], 3), (["--cold-after", "2d"], 3)])
def test_a_cold_partition_gets_a_last_pass_outside_peak_hours(lake, flags, files):
    log.age(table := tables.small_files(lake / "t", 3), log.DAY)
    with watching(lake, *flags):
        let_polls_pass(lake)
    assert len(log.live_files(table)) == files


def test_the_last_pass_purges_only_files_with_many_deleted_rows(lake):
    table = tables.small_files(lake / "t", 2, 100, features=["deletionVectors"], properties={"dredger.smallSize": "1"})
    few, many = (tables.delete_rows(table, f, range(n)) for f, n in zip(log.live_files(table), (5, 6), strict=True))
    log.age(table, 2 * log.DAY)
    with watching(lake):
        compacted(table)
    live = [file["path"] for file in log.live_files(table)]
    assert few["path"] in live and many["path"] not in live


@pytest.mark.parametrize(
    ("mode", "compacts", "vacuums"),
    [("observe", False, False), ("compact", True, False), ("compact-and-vacuum", True, True)],
)
def test_modes(lake, mode, compacts, vacuums):
    table = tables.small_files(lake / "t", 5)
    tables.remove(table, dead := log.live_files(table)[:1])
    log.age(table, 8 * log.DAY)
    with watching(lake, "--mode", mode) as watch:
        tasks = {"compact", "vacuum"} if vacuums else {"compact"}
        wait_until(lambda: {job["task"] for job in jobs(watch, table)} >= tasks, "the jobs")
        assert watch.stop() == 0
    assert (bool(log.our_versions(table)), not log.data_path(table, dead[0]).exists()) == (compacts, vacuums)


@pytest.mark.parametrize(
    ("properties", "deleted"),
    [
        ({"dredger.retain": "1h", "dredger.allowShortRetention": "true"}, False),
        ({"delta.deletedFileRetentionDuration": "interval 1 hour"}, False),
        ({"delta.deletedFileRetentionDuration": "interval 1 hour", "dredger.allowShortRetention": "true"}, True),
    ],
)
def test_automatic_vacuum_is_cautious_about_short_retention(lake, properties, deleted):
    table = tables.small_files(lake / "t", 2, properties=properties)
    tables.remove(table, dead := log.live_files(table)[:1])
    log.age(table, 2 * log.HOUR)
    with watching(lake, "--mode", "compact-and-vacuum") as watch:
        wait_until(lambda: jobs(watch, table), "the vacuum job")
    assert log.data_path(table, dead[0]).exists() != deleted


def test_bad_tables_stop_no_others_and_are_not_retried_endlessly(lake):
    refused = tables.small_files(lake / "a-refused", features=["catalogManaged"])
    log.commit_path(tables.small_files(lake / "b-garbled"), 1).write_text("{")
    damaged = tables.small_files(lake / "c-damaged")
    for file in log.live_files(damaged):
        log.data_path(damaged, file).write_bytes(b"?")

    with watching(lake) as watch:
        for _ in range(3):
            let_polls_pass(lake)
        assert len(jobs(watch, damaged)) == 1
        assert 1 <= sum("catalogManaged" in str(line) for line in watch.log()) <= 3
    assert log.our_versions(refused) == []


def test_a_recreated_table_is_noticed(lake, tmp_path):
    table = tables.small_files(lake / "t")
    with watching(lake, "--cooldown", "0s"):
        compacted(table)
        table.rename(tmp_path / "dropped")
        replacement = tables.small_files(tmp_path / "new", 0)
        tables.append(replacement, tables.events(4, first_id=1_000))
        replacement.rename(table)
        compacted(table)
    assert sorted(delta_rs_arrow(table)["id"].to_pylist()) == list(range(1_000, 1_080))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_rules_pick_tables_and_settings_however_the_file_was_saved(lake, rules, encoding, newline):
    rules.write_text(RULES, encoding=encoding, newline=newline)
    excluded = [tables.small_files(lake / "raw" / name) for name in ("events", "keep-not/nested")]
    included = tables.small_files(lake / "raw" / "keep-me", properties={"dredger.compression": "gzip"})
    with watching(lake, "--rules", rules):
        compacted(included)
        let_polls_pass(lake)
    assert log.live_files(included)[0]["path"].endswith(".snappy.parquet")
    assert [log.our_versions(table) for table in excluded] == [[], []]


@pytest.mark.parametrize(
    ("text", "error"),
    [("paused = true", None), ("[[rule]\npath =", "line 1"), ("#" * (2 << 20), "limit")],
    ids=["paused", "broken", "oversized"],
)
def test_paused_or_unreadable_rules_stop_work_until_they_are_edited(lake, rules, text, error):
    rules.write_text(text)
    table = tables.small_files(lake / "t")
    with watching(lake, "--rules", rules) as watch:
        wait_until(lambda: any(not error or error in str(line) for line in watch.log()), "the log")
        with pytest.raises(TimeoutError):
            wait_until(lambda: log.our_versions(table), "nothing", timeout=1)
        rules.write_text("")
        compacted(table)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('\n\n[[rule]\npath = "t"', "line 3"),
        ("pause = true", "pause"),
        ("version = 2", "version"),
        ("[[rule]]\nexclude = true", "path"),
        ('[[rule]]\npath = "[t"', "[t"),
        ('[[rule]]\npath = "t"\ntarget-sise = "1m"', "target-size"),
        ('[[rule]]\npath = "t"\nmin-files = "many"', "many"),
    ],
)
def test_a_broken_rules_file_is_explained(lake, rules, text, named):
    rules.write_text(text)
    done = cli.run("doctor", tables.small_files(lake / "t"), "--rules", rules, status=None)
    assert done.returncode in (1, 2)
    assert "rules.toml" in done.stderr and named in done.stderr


def test_work_that_was_held_back_does_not_wait_for_the_next_poll(lake, tmp_path):
    table, flags = tables.small_files(lake / "t"), ["--min-files", "4", "--cooldown", "3s", "--state", tmp_path / "s"]
    cli.run("watch", lake, "--once", *flags)
    tables.append(table, tables.events(4))
    with cli.background("watch", lake, "--interval", "1h", *flags):
        compacted(table, times=2)
