"""An exclusion covers the folder that it names and all below it, and a rule for another bucket covers nothing."""

import pytest

from support import cli, log, tables
from support.net import wait_until


def rule(path, **settings):
    return f'[[rule]]\npath = "{path}"\n' + "".join(f"{name} = {value}\n" for name, value in settings.items())


def watch_until_settled(tmp_path, rules, *flags):
    """Run the pipeline over the folder `lake` until every table there has had its chance."""
    root = tmp_path / "lake"
    (tmp_path / "rules.toml").write_text(rules)
    with cli.background(
        "watch", root, "--interval", "50ms", "--min-files", "4", "--rules", tmp_path / "rules.toml", *flags
    ) as watch:
        # The second is found by a later sweep than the first, which saw all the others.
        for name in ("witness-1", "witness-2"):
            witness = tables.small_files(root / name)
            wait_until(lambda table=witness: log.our_versions(table), f"compaction of {name}")
        assert watch.stop() == 0


def compacted_under(tmp_path, rules, paths):
    for path in paths:
        tables.small_files(tmp_path / "lake" / path)
    watch_until_settled(tmp_path, rules)
    return [path for path in paths if log.our_versions(tmp_path / "lake" / path)]


@pytest.mark.parametrize("path", ["finance/", "finance", "/finance/", "finance/**", "fin*/", "**/finance/"])
def test_every_table_under_the_folder_is_excluded(tmp_path, path):
    paths = ["finance/ledger", "finance/2024/q1/ledger", "sales/orders"]
    assert compacted_under(tmp_path, rule(path, exclude="true"), paths) == ["sales/orders"]


@pytest.mark.parametrize("path", ["legal/hold/**", "legal/hold/", "legal/hold", "*/hold/**"])
def test_a_table_that_is_the_folder_is_excluded_and_its_neighbours_are_not(tmp_path, path):
    paths = ["legal/hold", "legal/hold-released", "legal/holdings/t", "old/legal/hold"]
    assert compacted_under(tmp_path, rule(path, exclude="true"), paths) == paths[1:]


@pytest.mark.parametrize("path", ["finance/open/prices", "finance/open/**", "**/prices", "*/open/p*"])
def test_a_later_rule_takes_a_table_back_from_an_excluded_folder(tmp_path, path):
    rules = rule("finance/", exclude="true") + rule(path, exclude="false")
    assert compacted_under(tmp_path, rules, ["finance/ledger", "finance/open/prices"]) == ["finance/open/prices"]


def test_an_excluded_table_is_not_vacuumed(tmp_path):
    held, other = (tables.small_files(tmp_path / "lake" / path) for path in ("legal/hold", "legal/other"))
    for table in (held, other):
        tables.remove(table, log.live_files(table))
        log.age(table, 30 * log.DAY)
    untouched = log.contents(held)

    watch_until_settled(tmp_path, rule("legal/hold/**", exclude="true"), "--mode", "compact-and-vacuum")

    assert log.contents(held) == untouched
    assert not list(other.glob("*.parquet"))


def test_an_exclusion_for_another_bucket_is_ignored(tmp_path):
    rules = rule("s3://another-bucket/finance/ledger", exclude="true")
    assert compacted_under(tmp_path, rules, ["finance/ledger"]) == ["finance/ledger"]


def test_a_rule_for_another_bucket_takes_no_table_back(tmp_path):
    rules = rule("finance/**", exclude="true") + rule("s3://another-bucket/finance/ledger", exclude="false")
    assert compacted_under(tmp_path, rules, ["finance/ledger"]) == []


def test_settings_for_another_bucket_are_ignored(tmp_path):
    rules = rule("s3://another-bucket/**", compression='"gzip"')

    assert compacted_under(tmp_path, rules, ["t"]) == ["t"]

    (output,) = log.live_files(tmp_path / "lake" / "t")
    assert output["path"].endswith(".zstd.parquet")
