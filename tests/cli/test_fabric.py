"""Tables whose files Microsoft Fabric has V-Ordered."""

import pytest

from support import cli, log, tables


def append_vordered(table):
    files = [tables.write_file(table, part) for part in tables.events(4, first_id=1000)]
    tables.commit(table, [{"add": {**file, "tags": {"VORDER": "true"}}} for file in files])
    return table


@pytest.fixture
def vordered(table):
    return append_vordered(tables.create(table, tables.EVENTS, properties={"dredger.minFiles": "3"}))


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_manual_run_warns_that_the_order_is_dropped(vordered, flags):
    done = cli.report("compact", vordered, *flags)

    assert done["files_removed"] == 4
    assert ["drops Fabric's V-Order" in warning for warning in done["warnings"]] == [True]
    assert not any("VORDER" in (file.get("tags") or {}) for file in log.our_files(vordered))


def test_automatic_runs_need_consent(vordered):
    assert "dredger.enabled=true" in cli.report("compact", vordered, "--auto")["reason"]
    assert "needs-opt-in" in {finding["code"] for finding in cli.report("doctor", vordered)["findings"]}

    tables.set_properties(vordered, {"dredger.enabled": "true"})

    assert cli.report("compact", vordered, "--auto")["files_removed"] == 4


@pytest.mark.parametrize("is_counted_first", [False, True])
def test_watch_sends_no_job_and_says_why(table, tmp_path, is_counted_first):
    tables.create(table, tables.EVENTS, properties={"dredger.minFiles": "3"})
    state = ["--state", tmp_path / "state"]
    if is_counted_first:
        cli.run("watch", table, "--once", *state)

    cli.run("watch", append_vordered(table), "--once", *state)

    (entry,) = cli.report("status", *state)["tables"]
    assert entry["state"] == "disabled" and "V-Order" in entry["reason"]
    assert [job for job in cli.report("history", *state)["jobs"] if job["task"] == "compact"] == []
