"""A setting that is given its default value behaves as if it were unset."""

import pytest

from support import cli, log, tables
from support.watch import Watch


def defaults_of(table):
    """As flags. `enabled=true` is an opt-in, which the default is not."""
    settings = cli.report("doctor", table)["settings"]
    assert {setting["source"] for setting in settings.values()} == {"default"}
    return [f"--{name}={setting['value']}" for name, setting in settings.items() if name != "enabled"]


@pytest.mark.parametrize("command", ["compact", "vacuum", "maintain"])
def test_giving_every_default_changes_no_report(table, command):
    def without_times(report):
        return {
            key: without_times(it) if isinstance(it, dict) else it for key, it in report.items() if key != "seconds"
        }

    flags = defaults_of(tables.small_files(table))

    given, unset = (cli.report(command, table, "--dry-run", *each) for each in (flags, []))

    assert len(flags) > 20
    assert without_times(given) == without_times(unset)


def test_a_default_value_still_overrides_a_weaker_source(table):
    tables.set_properties(tables.small_files(table), {"dredger.retain": "30d"})

    assert cli.report("vacuum", table, "--dry-run")["retention_seconds"] == 30 * log.DAY
    assert cli.report("vacuum", table, "--dry-run", "--retain=7d")["retention_seconds"] == 7 * log.DAY


@pytest.mark.parametrize("flags", [[], ["--verify=false"], ["--min-files=9"]])
def test_a_manual_job_with_settings_keeps_the_longer_retention_of_its_watch(tmp_path, flags):
    watch = Watch(tmp_path / "lake", tmp_path / "state")
    table = tables.small_files(watch.root / "events", 2)
    replaced = [log.data_path(table, file) for file in log.live_files(table)]
    cli.run("compact", table)
    log.age(table, 10 * log.DAY)
    watch.once("--retain=30d", "--mode=compact-and-vacuum")

    job = watch.report("vacuum", table, "--enqueue", *flags)["id"]
    watch.once("--retain=30d", "--mode=compact-and-vacuum")

    assert watch.report("history", "--job", job)["jobs"][0]["outcome"] == "done"
    assert all(path.exists() for path in replaced)
    assert cli.report("vacuum", table, "--dry-run")["files_deleted"] == len(replaced)
