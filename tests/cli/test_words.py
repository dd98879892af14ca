"""Help and reports read as a person would write them."""

import re

import pytest

from support import cli, log, tables

CLUMSY = r"\b1 (?:\w+ )?(?:files|partitions|tables|jobs|commits|rows)\b|\(s\)|\$\d+\.\d{3}"


@pytest.mark.parametrize(
    ("command", "own", "other"), [("vacuum", "--retain", "--target-size"), ("compact", "--zorder", "--retain")]
)
def test_help_shows_a_commands_own_settings_first(command, own, other):
    text = cli.run(command, "--help").stdout
    assert text.index(f"{own} <") < text.index("Settings of other commands") < text.index(f"{other} <")


@pytest.mark.parametrize(
    "command", ["compact", "vacuum", "maintain", "undelete", "doctor", "status", "history", "rules", "pause", "watch"]
)
def test_help_has_examples(command):
    assert f"Examples:\n  dredger {command} " in cli.run(command, "--help").stdout


def test_one_of_a_thing_is_singular_and_money_is_in_cents(lake, watch):
    table = tables.partitioned(lake / "t", {"a": 3})
    tables.remove(table, log.live_files(table)[:1])
    log.age(table, 8 * log.DAY)

    runs = [["doctor"], ["compact", "--dry-run"], ["vacuum", "--dry-run"], ["maintain"], ["doctor"]]
    text = "".join(cli.run(*words, table).stdout for words in runs)
    watch.once("--mode", "compact-and-vacuum")
    text += cli.run("doctor", lake).stdout + watch.text("status") + watch.text("history")

    assert "1 file" in text and "1 partition" in text and "under $0.01" in text
    assert re.findall(CLUMSY, text) == []


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("dredger.targetSise", "dredger.targetSize"),
        ("dredger.minFile", "dredger.minFiles"),
        ("dreger.minFiles", "dredger.minFiles"),
        ("delta.targetFilesSize", "delta.targetFileSize"),
    ],
)
def test_a_misspelt_property_suggests_the_right_one(table, typed, meant):
    findings = cli.report("doctor", tables.small_files(table, properties={typed: "64"}))["findings"]
    assert [finding for finding in findings if f"did you mean {meant}" in str(finding)]


def test_vacuum_lists_its_files_and_counts_a_checksum_with_its_data_file(table):
    (dead,) = log.live_files(tables.small_files(table))[:1]
    tables.remove(table, [dead])
    (table / f".{dead['path']}.crc").write_bytes(b"crc")
    log.age(table, 8 * log.DAY)

    assert dead["path"] in cli.run("vacuum", table, "--list", "--dry-run").stdout
    done = cli.report("vacuum", table, "--list")

    assert sorted(done["files"]) == [f".{dead['path']}.crc", dead["path"]]
    assert (done["deleted"]["removed"]["files"], done["deleted"]["orphans"]["files"]) == (2, 0)
