"""`dredger history`, and manual jobs that are followed to their end."""

import json
import re

import pytest

from support import log, tables
from support.net import wait_until


def bytes_of(files):
    return sum(file["size"] for file in files)


def test_jobs_and_totals_agree_with_the_tables(lake, watch):
    table, other = tables.small_files(lake / "t", 6), tables.small_files(lake / "other")
    tables.remove(table, dead := log.live_files(table)[:1])
    log.age(table, 8 * log.DAY)
    inputs = log.live_files(table) + log.live_files(other)
    watch.once("--mode", "compact-and-vacuum")

    history = watch.report("history", "--since", "7d")

    totals = history["totals"]
    assert (totals["files_removed"], totals["files_added"], totals["bytes_freed"]) == (9, 2, bytes_of(dead))
    assert totals["bytes_saved"] == bytes_of(inputs) - bytes_of(log.live_files(table) + log.live_files(other))
    assert totals["usd"] == pytest.approx(sum(job["usd"] for job in history["jobs"]))
    assert len({job["id"] for job in history["jobs"]}) == 4
    assert all(job["usd"] > 0 and job["seconds"] > 0 for job in history["jobs"])
    assert history["would_have"] is None

    jobs = watch.report("history", other)["jobs"]
    assert [(job["task"], job["reason"], job["outcome"], job["files_removed"]) for job in jobs] == [
        ("compact", "threshold", "committed", 4),
        ("vacuum", "schedule", "done", 0),
    ]
    assert re.search(rf"{jobs[0]['id']} .* threshold +committed +4 -> 1", watch.text("history"))
    assert watch.report("history", "--since", "0s")["jobs"] == []
    assert "future" in watch.text("history", "--since", "2999-01-01", status=2)


def test_observe_mode_counts_each_backlog_once(lake, watch):
    table = tables.small_files(lake / "t")
    for _ in range(3):
        tables.append(table, tables.events(2))
        watch.once("--mode", "observe", "--cooldown", "0s")

    history = watch.report("history")

    assert len(history["jobs"]) >= 3
    assert history["totals"]["files_removed"] == 0
    forecast = history["would_have"]
    assert (forecast["files_removed"], forecast["bytes_removed"]) == (10, bytes_of(log.live_files(table)))
    assert forecast["monthly_usd"] > forecast["usd"] > 0
    assert "a month.\nThat is a rough guess" in watch.text("history")


def test_observe_mode_shows_what_vacuum_would_delete(lake, watch):
    table = tables.small_files(lake / "t", 2)
    tables.remove(table, dead := log.live_files(table)[:1])
    log.age(table, 8 * log.DAY)
    before = log.contents(table)

    for _ in range(2):
        watch.once("--mode", "observe")

    assert watch.report("history")["would_have"]["bytes_freed"] == bytes_of(dead)
    assert log.contents(table) == before


@pytest.mark.parametrize("contents", ["{", '{"version": 2, "entries": []}'])
def test_a_page_that_cannot_be_read_is_named_and_never_overwritten(lake, watch, contents):
    table = tables.small_files(lake / "t")
    watch.once()
    (page,) = (watch.state / "history").rglob("*.json")
    assert json.loads(page.read_text())["version"] == 1
    page.write_text(contents)

    tables.append(table, tables.events(4))
    watch.once("--cooldown", "0s")

    history = watch.report("history")
    assert len(history["jobs"]) == 1
    assert page.name in history["warnings"][0]
    assert page.read_text() == contents


def test_a_watch_expires_old_history(lake, watch):
    tables.small_files(lake / "t")
    watch.once()
    (day,) = (watch.state / "history").iterdir()
    day.rename(old := day.with_name("2020-01-01"))
    watch.once()
    assert list(old.rglob("*.json")) == []


def test_a_manual_job_has_an_id_that_history_knows(lake, watch):
    table = tables.small_files(lake / "t", 2)
    watch.once()

    job = watch.report("compact", table, "--enqueue")["id"]
    assert "queued" in watch.text("history", "--job", job)
    watch.once()

    (found,) = watch.report("history", "--job", job)["jobs"]
    assert (found["reason"], found["outcome"], found["finished"]) == ("manual", "committed", True)
    assert "check the id" in watch.text("history", "--job", "0123", status=1)


def test_wait_follows_a_job_and_exits_with_its_status(lake, watch):
    table, damaged = tables.small_files(lake / "t", 2), tables.small_files(lake / "damaged", 2)
    log.data_path(damaged, log.live_files(damaged)[0]).write_bytes(b"?")
    with watch.running():
        wait_until((watch.state / "watch.json").exists, "the watch")

        assert watch.report("maintain", table, "--enqueue", "--wait=60s")["outcome"] == "committed"
        assert len(log.live_files(table)) == 1
        assert "nothing-to-do" in watch.text("compact", table, "--enqueue", "--wait=60s")
        assert watch.report("compact", damaged, "--enqueue", "--wait=60s", status=1)["outcome"] == "failed"
        assert "nowhere" in watch.text("compact", table, "--enqueue", "--wait=60s", "--sort", "nowhere", status=1)


def test_a_job_that_the_mode_made_a_dry_run_says_so(lake, watch):
    table = tables.small_files(lake / "t", 2)
    with watch.running("--mode", "observe"):
        wait_until((watch.state / "watch.json").exists, "the watch")
        assert "a dry run because of the mode" in watch.text("compact", table, "--enqueue", "--wait=60s")
    assert log.our_versions(table) == []


def test_wait_gives_up_when_nothing_takes_the_job(lake, watch):
    table = tables.small_files(lake / "t", 2)
    watch.once()
    assert "no watch has run" in watch.report("compact", table, "--enqueue", "--wait=1s", status=1)["error"]


def test_a_table_that_does_not_exist_is_not_enqueued(lake, watch):
    watch.once()
    assert "evnets" in watch.report("compact", lake / "evnets", "--enqueue", status=1)["error"]
    assert watch.once()["jobs"] == 0
