"""Settings: every source, which of them wins, and input as people type it."""

import pytest

from support import cli, log, tables

# Flag, property, a value that is not the default, and one that is not valid.
SETTINGS = [
    ("enabled", "enabled", "false", "maybe"),
    ("target-size", "targetSize", "64MiB", "big"),
    ("small-size", "smallSize", "1MiB", "-1"),
    ("min-files", "minFiles", "7", "0"),
    ("max-files", "maxFiles", "70", "1.5"),
    ("max-deleted", "maxDeleted", "35%", "120%"),
    ("max-concurrent", "maxConcurrent", "2", "0"),
    ("cooldown", "cooldown", "5m", "soon"),
    ("cold-after", "coldAfter", "1d", "7"),
    ("peak-hours", "peakHours", "22:00-06:00", "8-25"),
    ("compression", "compression", "snappy", "rar"),
    ("sort", "sort", "id", "id,,kind"),
    ("zorder", "zorder", "id,kind", "`id"),
    ("vorder", "vorder", "true", "sure"),
    ("verify", "verify", "true", "2"),
    ("retain", "retain", "14d", "-1d"),
    ("allow-short-retention", "allowShortRetention", "true", "ok"),
    ("log-upkeep", "logUpkeep", "false", "never"),
    ("writers", "writers", "conditional", "some"),
    ("lock-table", "lockTable", "our-locks", "arn:aws:dynamodb:eu-west-1:1:table/locks"),
    ("lock-region", "lockRegion", "eu-west-1", "eu west"),
    ("lock-scheme", "lockScheme", "s3a", "gs"),
    ("cross-check", "crossCheck", "false", "twice"),
]
every_setting = pytest.mark.parametrize(("flag", "key", "good", "bad"), SETTINGS, ids=[row[0] for row in SETTINGS])


def variable(flag):
    return "DREDGER_" + flag.upper().replace("-", "_")


def effective(table, name, *flags, env=None):
    setting = cli.report("doctor", table, *flags, env=env)["settings"][name]
    return setting["value"], setting["source"]


@every_setting
def test_each_is_a_flag_a_property_and_a_variable(table, flag, key, good, bad):
    value, source = effective(tables.small_files(table), flag, env={variable(flag): ""})
    assert source == "default" and value != good
    assert effective(table, flag, f"--{flag}={good}") == (good, "flag")
    assert effective(table, flag, env={variable(flag): good}) == (good, variable(flag))
    tables.set_properties(table, {f"dredger.{key}": good})
    assert effective(table, flag) == (good, f"dredger.{key}")


@every_setting
def test_a_bad_value_is_named_with_what_was_expected(table, flag, key, good, bad):
    as_flag = cli.run("compact", tables.small_files(table), f"--{flag}={bad}", status=2).stderr
    as_variable = cli.run("compact", table, env={variable(flag): bad}, status=2).stderr
    tables.set_properties(table, {f"dredger.{key}": bad})
    as_property = cli.run("compact", table, status=1).stderr

    for message, name in [(as_flag, flag), (as_variable, variable(flag)), (as_property, f"dredger.{key}")]:
        assert name in message and bad in message and "expected" in message
    assert log.our_versions(table) == []


def test_precedence(table, tmp_path):
    rules, env = tmp_path / "rules.toml", {"DREDGER_TARGET_SIZE": "1m"}
    rules.write_text('[[rule]]\npath = "**"\ntarget-size = "4m"\n')

    assert effective(tables.small_files(table), "target-size", env=env) == ("1m", "DREDGER_TARGET_SIZE")
    tables.set_properties(table, {"delta.targetFileSize": "2m"})
    assert effective(table, "target-size", env=env) == ("2m", "delta.targetFileSize")
    tables.set_properties(table, {"dredger.targetSize": "3m"})
    assert effective(table, "target-size", env=env) == ("3m", "dredger.targetSize")
    assert effective(table, "target-size", "--rules", rules, env=env) == ("4m", "rule")
    assert effective(table, "target-size", "--rules", rules, "--target-size", "5m", env=env) == ("5m", "flag")


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("min-files", "delta.numSmallFilesToTriggerCompaction", "5"),
        ("compression", "delta.parquet.compression.codec", "snappy"),
        ("vorder", "delta.parquet.vorder.enabled", "true"),
        ("retain", "delta.deletedFileRetentionDuration", "interval 2 weeks"),
    ],
)
def test_deltas_own_properties_are_read(table, name, key, value):
    assert effective(tables.small_files(table, properties={key: value}), name) == (value, key)


def test_a_property_steers_a_real_run_and_a_flag_overrides_it(table):
    tables.small_files(table, 4, properties={"DREDGER.MINFILES": "4", "Dredger.Compression": "GZip"})
    assert cli.report("compact", table, "--auto", "--min-files", "5")["commits"] == 0
    assert cli.report("compact", table, "--auto", env={"DREDGER_MIN_FILES": "5"})["commits"] == 1
    assert log.live_files(table)[0]["path"].endswith((".gz.parquet", ".gzip.parquet"))


@pytest.mark.parametrize("size", ["256k", "256 KB", "256KiB", "256kb", "262144", "0.25m"])
def test_sizes_are_binary_however_spelled(table, size):
    tables.create(table, tables.EVENTS)
    sizes = [262_143, 262_143, 262_144]
    files = [{**tables.write_file(table, part), "size": n} for part, n in zip(tables.events(3), sizes, strict=True)]
    tables.commit(table, [{"add": file} for file in files])
    assert cli.report("compact", table, "--dry-run", "--small-size", size)["files_removed"] == 2


@pytest.mark.parametrize("duration", ["14d", "336h", "336 hours", "interval 2 weeks", "INTERVAL 14 DAYS", "2w"])
def test_durations_however_spelled(table, duration):
    assert cli.report("vacuum", tables.small_files(table), "--retain", duration)["retention_seconds"] == 14 * log.DAY


@pytest.mark.parametrize(("text", "commits"), [("TRUE", 1), ("True", 1), ("FALSE", 0)])
def test_booleans_in_any_case(table, text, commits):
    tables.small_files(table, 30, properties={"dredger.enabled": text})
    assert cli.report("compact", table, "--auto")["commits"] == commits


def test_a_misspelt_property_is_named_with_the_right_spelling(table):
    tables.small_files(table, properties={"dredger.tragetSize": "1m"})
    error = cli.report("compact", table, status=1)["error"]
    assert "dredger.tragetSize" in error and "dredger.targetSize" in error


@pytest.mark.parametrize("flags", [["--sort", "id", "--zorder", "kind"], ["--small-size", "2m", "--target-size", "1m"]])
def test_contradictory_flags_are_a_usage_error(table, flags):
    message = cli.run("compact", tables.small_files(table), *flags, status=2).stderr
    assert flags[0][2:] in message and flags[2][2:] in message


@pytest.mark.parametrize(
    "spelling",
    ["{root}/my table/", "my table", "./my table//", "../{name}/my table", "file://{root}/my%20table", "link"],
)
def test_table_locations_however_spelled(tmp_path, spelling):
    table = tables.small_files(tmp_path / "my table")
    (tmp_path / "link").symlink_to(table)
    cli.run("compact", spelling.format(root=tmp_path, name=tmp_path.name), cwd=tmp_path)
    assert len(log.live_files(table)) == 1
