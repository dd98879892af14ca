"""`dredger rules`, `pause` and `resume`."""

from pathlib import Path

import pytest

from support import cli, log, tables

RULES = """# Ask Finance before you change this.
version = 1

[[rule]]  # under legal hold
path = "finance/"
exclude = true

[[rule]]
path = "evnets"
min-files = 10
"""


@pytest.fixture
def file(tmp_path, lake):
    for name in ("events", "finance/ledger", "finance/tax"):
        tables.small_files(lake / name, 3)
    (tmp_path / "new.toml").write_text(RULES)
    return tmp_path / "new.toml"


def test_check_names_each_rules_tables_and_warns_of_a_rule_without_any(lake, file):
    done = cli.report("rules", "check", file, "--root", lake)
    assert [[Path(table).name for table in rule["tables"]] for rule in done["rules"]] == [["ledger", "tax"], []]
    (warning,) = done["warnings"]
    assert "evnets" in warning


def test_what_is_put_is_shown_and_obeyed(lake, watch, file):
    watch.once()
    assert watch.report("rules", "show")["text"] is None

    assert "evnets" in watch.text("rules", "put", file)

    assert watch.text("rules") == RULES
    watch.once("--cold-after", "0s")
    assert [len(log.live_files(lake / name)) for name in ("events", "finance/tax")] == [1, 3]


def test_a_broken_file_is_not_put(watch, file):
    watch.put_rules(RULES)
    file.write_text('[[rule]]\npath = "t"\ntarget-sise = "1m"')
    assert "target-size" in watch.text("rules", "put", file, status=1)
    assert (watch.state / "rules.toml").read_text() == RULES


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_pause_and_resume_keep_the_comments(lake, watch, file, encoding, newline):
    file.write_text(RULES, encoding=encoding, newline=newline)
    watch.once()
    watch.report("rules", "put", file)
    table = tables.small_files(lake / "new")

    assert [watch.report("pause")["changed"] for _ in range(2)] == [True, False]
    watch.once()
    assert log.our_versions(table) == []

    watch.report("resume")
    watch.once()
    assert len(log.live_files(table)) == 1
    lines = watch.report("rules", "show")["text"].splitlines()
    assert [line for line in lines if not line.startswith("paused")] == RULES.splitlines()


def test_putting_a_file_does_not_end_a_pause(watch, file):
    watch.once()
    watch.report("pause")
    assert "stays so until dredger resume" in watch.text("rules", "put", file)
    assert watch.report("status")["paused"] is True


def test_putting_a_file_names_the_exclusions_that_it_removes(watch, file):
    watch.put_rules(RULES)
    file.write_text("")
    assert 'exclusion of "finance/" has been removed' in watch.text("rules", "put", file)


@pytest.mark.parametrize("has_file_first", [True, False])
def test_a_watch_with_other_rules_does_not_end_a_pause(lake, watch, file, has_file_first):
    first, second = (["--rules", file], []) if has_file_first else ([], ["--rules", file])
    watch.once(*first)
    watch.report("pause")
    table = tables.small_files(lake / "new")

    assert "dredger resume" in watch.once(*second, status=1)["error"]
    assert log.our_versions(table) == []

    watch.report("resume")
    if has_file_first:
        assert "rules put" in watch.text("watch", lake, "--once", status=1)
        watch.put_rules("")
    watch.once(*second)
    assert len(log.live_files(table)) == 1
