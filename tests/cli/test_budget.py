"""`budget` in the rules, as `watch` keeps to it."""

import json

import pytest

from support import log, tables

# A small job is priced at about $0.00006.
FOR_ONE_JOB = 'budget = "$0.00009/day"\n'


def compacted(lake):
    return {table.name for table in lake.iterdir() if log.our_versions(table)}


def test_the_money_goes_to_the_most_files_and_the_others_say_why_they_wait(lake, watch):
    for name, files in (("a", 4), ("b", 30), ("c", 5)):
        tables.small_files(lake / name, files)
    watch.put_rules(FOR_ONE_JOB)

    watch.once()
    watch.once()

    assert compacted(lake) == {"b"}
    status = watch.tables()
    assert [status[name]["state"] for name in "abc"] == ["waiting", "healthy", "waiting"]
    assert "held back by the budget of $0.00009/day: the work would cost under $0.01" in status["a"]["reason"]
    assert watch.report("history")["totals"]["usd"] <= 0.00009

    watch.put_rules('budget = "$5/day"')
    watch.once()
    assert compacted(lake) == {"a", "b", "c"}


def test_the_next_day_brings_new_money(lake, watch):
    for name, files in (("a", 4), ("b", 30)):
        tables.small_files(lake / name, files)
    watch.put_rules(FOR_ONE_JOB)
    watch.once()
    record = watch.state / "budget" / "spending.json"
    spending = json.loads(record.read_text())
    record.write_text(json.dumps({**spending, "day": spending["day"] - 1}))

    watch.once()

    assert compacted(lake) == {"a", "b"}


def test_a_rules_budget_is_shared_by_its_tables_and_binds_no_others(lake, watch):
    for name, files in (("logs-a", 4), ("logs-b", 9), ("sales", 4)):
        tables.small_files(lake / name, files)
    watch.put_rules(f'budget = "$5/day"\n[[rule]]\npath = "logs-*"\n{FOR_ONE_JOB}')

    watch.once()

    assert compacted(lake) == {"logs-b", "sales"}
    assert 'for "logs-*"' in watch.tables()["logs-a"]["reason"]


def test_a_manual_job_is_never_stopped_but_counts_against_the_day(lake, watch):
    watch.put_rules(FOR_ONE_JOB)
    watch.once()
    for name in "ab":
        assert watch.report("compact", tables.small_files(lake / name, 2), "--enqueue")["estimated_usd"] > 0
    tables.small_files(lake / "automatic", 4)

    watch.once()

    assert compacted(lake) == {"a", "b"}
    assert "budget" in watch.tables()["automatic"]["reason"]


def test_vacuum_is_never_held_back(lake, watch):
    table = tables.with_work(lake / "t")
    watch.put_rules('budget = "$0/day"')

    watch.once("--mode", "compact-and-vacuum")

    assert len(tables.data_files(table)) == len(log.live_files(table)) == 4


def test_a_damaged_record_of_the_spending_holds_the_work_and_says_so(lake, watch):
    tables.small_files(lake / "t")
    watch.put_rules('budget = "$5/day"')
    (watch.state / "budget").mkdir()
    (watch.state / "budget" / "spending.json").write_text("{")

    watch.once(status=1)

    assert compacted(lake) == set()
    assert "spending.json: it is damaged" in watch.tables()["t"]["reason"]


@pytest.mark.parametrize("budget", ['" $ 5 / Day "', '"5$/day"', '"$.50/day"', "'$1000/day'"])
def test_a_budget_may_be_typed_in_several_ways(lake, watch, budget):
    tables.small_files(lake / "t")
    watch.put_rules(f"budget = {budget}")

    watch.once()

    assert compacted(lake) == {"t"}


@pytest.mark.parametrize(
    "budget", ["5", '"$5"', '"5/day"', '"$5/month"', '"$-1/day"', '"$1,50/day"', '"$1e9/day"', '"€5/day"', '"$/day"']
)
@pytest.mark.parametrize("start", ["", '[[rule]]\npath = "**"\n'], ids=["top", "rule"])
def test_an_unclear_budget_is_refused_with_an_example(lake, watch, tmp_path, start, budget):
    watch.once()
    (tmp_path / "rules.toml").write_text(f"{start}budget = {budget}")

    error = watch.text("rules", "put", tmp_path / "rules.toml", status=None)

    assert "budget" in error
    assert '"$5/day"' in error
    assert not (watch.state / "rules.toml").exists()
