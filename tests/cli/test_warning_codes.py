"""Each warning has a code. `support.cli.report` also checks that of every report in every test."""

from support import cli, tables
from support.watch import Watch


def test_a_compaction_gives_the_codes_beside_the_sentences(table):
    tables.create(table, tables.EVENTS, ["day"])

    report = cli.report("compact", table, "--where", "day=2031-01-01")

    assert report["warnings"] == ["no partition matches day=2031-01-01"]
    assert report["warning_codes"] == ["no-partition-matches"]


def test_a_vacuum_gives_them_in_the_order_of_the_sentences(table, tmp_path):
    rules = tmp_path / "rules.toml"
    rules.write_text('version = 1\n[[rule]]\npath = "no-such-table"\nexclude = true\n')

    report = cli.report("vacuum", tables.small_files(table), "--resume-from", "nowhere", "--rules", rules)

    assert report["warning_codes"] == ["unknown-cursor", "no-rule-matches"]
    assert "nowhere" in report["warnings"][0]


def test_the_operators_commands_give_them_too(tmp_path):
    watch = Watch(tmp_path / "lake", tmp_path / "state")
    table = tables.small_files(watch.root / "events", 2)
    watch.once("--mode=observe")

    assert watch.report("status")["warning_codes"] == ["no-watch"]
    assert watch.report("compact", table, "--enqueue")["jobs"][0]["warning_codes"] == ["no-watch", "only-observed"]
    assert watch.report("history", watch.root / "evnets")["warning_codes"] == ["no-such-table"]
