"""What a person at a terminal sees."""

import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
import tomllib
from contextlib import suppress

import pytest

from support import cli, log, tables
from support.net import wait_until
from support.paths import ROOT
from support.readers import assert_same_rows, delta_rs_rows

COMMANDS = ["compact", "vacuum", "maintain", "doctor", "status", "watch", "connect", "demo", "completions"]
COMMANDS += ["undelete", "history", "rules", "pause", "resume"]
HOSTILE = "\x1b]0;title\x07\x1b[2J\r\nforged line\u202e/../../up"


def on_terminal(*args):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 100, 0, 0))
    env = cli.environment({"TERM": "xterm"})
    process = subprocess.Popen(cli.command(*args), env=env, stdout=subprocess.PIPE, stderr=theirs)
    os.close(theirs)
    shown = b""
    # Linux ends a pseudo-terminal's output with EIO.
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    printed = process.communicate()[0]
    assert process.returncode == 0, shown
    return printed.decode(), shown.decode()


def test_version_is_the_crates():
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    assert cli.run("--version").stdout.split() == ["dredger", version]


@pytest.mark.parametrize("command", COMMANDS)
def test_help(command):
    assert command in cli.run("--help").stdout
    assert f"dredger {command}" in cli.run(command, "--help").stdout


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions_know_commands_and_flags(shell):
    script = cli.run("completions", shell).stdout
    assert all(word in script for word in [*COMMANDS, "target-size", "allow-short-retention"])


def test_bash_completes_a_flag():
    ask = 'COMP_WORDS=(dredger compact --zo); COMP_CWORD=2; _dredger dredger --zo compact; echo "${COMPREPLY[@]}"'
    script = cli.run("completions", "bash").stdout + ask
    assert subprocess.run(["bash"], input=script, capture_output=True, text=True).stdout.split() == ["--zorder"]


@pytest.mark.parametrize(
    "args",
    [
        [],
        ["compress"],
        ["compact"],
        ["compact", "t", "--fast"],
        ["compact", "t", "--time-limit", "soon"],
        ["compact", "t", "--memory", "lots"],
        ["compact", "wasbs://lake@acme.blob.core.windows.net/t"],
        ["watch", ".", "--mode", "eager"],
        ["completions", "cmd"],
    ],
    ids=" ".join,
)
def test_usage_errors_exit_2(tmp_path, args):
    done = cli.run(*args, status=2, cwd=tmp_path)
    assert done.stderr and not done.stdout
    assert cli.report(*args, status=2, cwd=tmp_path)["error"]


@pytest.mark.parametrize("command", ["compact", "vacuum", "maintain"])
def test_a_folder_that_is_no_table_is_named_and_left_alone(tmp_path, command):
    (tmp_path / "data.parquet").write_text("someone's")
    for folder in (tmp_path, tmp_path / "absent"):
        assert str(folder) in cli.run(command, folder, status=1).stderr
        assert str(folder) in cli.report(command, folder, status=1)["error"]
    assert os.listdir(tmp_path) == ["data.parquet"]


def test_the_summary_gives_files_before_and_after_and_a_pipe_gets_no_progress_bar(table):
    done = cli.run("compact", tables.small_files(table, 37))
    assert re.search(r"\b37\b.*\b1\b", done.stdout, re.DOTALL)
    assert "KiB" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr and "\r" not in done.stderr


def test_a_terminal_gets_a_progress_bar_that_stays_out_of_the_output(table):
    printed, shown = on_terminal("compact", tables.small_files(table, 300, 1_000), "--json")
    assert json.loads(printed)["files_removed"] == 300
    assert "\x1b[" in shown and "\r" in shown


def test_a_closed_pipe_is_no_crash(table):
    reader, writer = os.pipe()
    os.close(reader)
    command = cli.command("doctor", tables.small_files(table))
    done = subprocess.run(command, env=cli.environment(), stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert done.stderr == ""


def test_hostile_partition_values_stay_data(table, tmp_path):
    rows = delta_rs_rows(tables.partitioned(table, {HOSTILE: 31}))
    (broken,) = tables.append(table, tables.events(1), {"day": HOSTILE})
    log.data_path(table, broken).write_bytes(b"not Parquet")
    (table / "note\x1b[2J.txt").write_text("foreign")
    log.age(table, 30 * log.DAY)

    runs = [cli.run("doctor", table), cli.run("compact", table, status=1), cli.run("vacuum", table)]

    assert "forged line" in runs[0].stdout
    for done in runs:
        assert not re.search("[\x1b\x07\u202e]|^forged", done.stdout + done.stderr, re.MULTILINE)
    (output,) = log.our_files(table)
    assert output["partitionValues"] == {"day": HOSTILE}
    assert log.data_path(table, output).resolve().parent.parent == table
    assert os.listdir(tmp_path) == ["table"]
    tables.remove(table, [broken])
    assert_same_rows(delta_rs_rows(table), rows)


def test_hostile_names_in_errors_and_logs_stay_data(tmp_path):
    table = tables.small_files(tmp_path / "t", 30, features=[HOSTILE])
    assert not re.search("[\x1b\x07\u202e]|^forged", cli.run("compact", table, status=1).stderr, re.MULTILINE)
    with cli.background("watch", tmp_path) as watch:
        wait_until(lambda: any("forged line" in str(line) for line in watch.log()), "the refusal")
        assert "\x1b" not in watch.stderr.read_text()


@pytest.mark.parametrize("flags", [(), ("--format", "iceberg")])
def test_demo_compacts_checks_its_rows_and_cleans_up(tmp_path, flags):
    done = cli.report("demo", *flags, env={"TMPDIR": str(tmp_path)})
    assert done["files_after"] < done["files_before"] / 2
    assert done["rows_read"] == done["rows_written"] > 0
    assert done["jobs"] > 0
    assert os.listdir(tmp_path) == []


def test_demo_needs_no_aws_account_and_speaks_plainly():
    text = cli.run("demo", env={"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}).stdout.lower()
    assert "files" in text and "rows" in text
