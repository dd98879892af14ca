"""What a table's owner keeps from others stays so: values out of the statistics, private files, and secrets."""

import json
import os
import stat
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from support import cli, log, tables
from support.net import closed_endpoint
from support.readers import delta_rs_rows
from support.require import skip_or_fail
from support.statistics import bounded_columns

SECRET = "dummy-secret-0123456789"

layouts = pytest.mark.parametrize("flags", [[], ["--sort", "id"], ["--vorder"]], ids=["merge", "sort", "vorder"])


@layouts
@pytest.mark.parametrize(
    "properties",
    [{"delta.dataSkippingStatsColumns": "id"}, {"delta.dataSkippingNumIndexedCols": "1"}],
    ids=["by name", "by count"],
)
def test_a_column_that_was_taken_out_of_the_statistics_gets_no_bounds(table, properties, flags):
    write_deltalake(table, pa.table({"id": [0], "email": ["m@example.com"]}))
    DeltaTable(table).alter.set_table_properties(properties)
    write_deltalake(table, pa.table({"id": [1, 2], "email": ["a-private", "z-private"]}), mode="append")

    cli.run("compact", table, *flags)

    assert [bounded_columns(file) for file in log.live_files(table)] == [{("id",)}]
    assert "-private" not in json.dumps(log.history(table))


def files_of(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def umask():
    original = os.umask(0o022)
    yield os.umask
    os.umask(original)


@layouts
@pytest.mark.parametrize(("mode", "mask"), [(0o600, 0o022), (0o664, 0o077)], ids=["private", "strict umask"])
def test_outputs_commits_and_checkpoints_keep_the_mode(table, umask, mode, mask, flags):
    log.make_checkpoint_due(tables.small_files(table))
    for path in (before := files_of(table)):
        path.chmod(mode)
    umask(mask)

    cli.run("maintain", table, *flags)

    written = [path for path in files_of(table) - before if not path.name.startswith("_")]
    assert len(written) == 3
    assert {path.name: oct(mode_of(path)) for path in written if mode_of(path) != mode} == {}


def test_outputs_and_commits_keep_the_group(table):
    others = {os.getegid() + 1} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not others:
        skip_or_fail("this user has only one group")
    for path in files_of(tables.small_files(table)):
        os.chown(path, -1, min(others))

    assert cli.report("compact", table)["outcome"] == "committed"

    assert {path.stat().st_gid for path in files_of(table)} == {min(others)}


def test_files_of_different_modes_are_not_merged_together(table):
    modes = [0o600, 0o644] * 2
    for file, mode in zip(log.live_files(tables.small_files(table)), modes, strict=True):
        log.data_path(table, file).chmod(mode)

    # A run may leave one mode's files for the next.
    first, _ = (cli.report("compact", table) for _ in range(2))

    outputs = [log.data_path(table, file) for file in log.live_files(table)]
    for path in outputs:
        assert {modes[row // 20] for row in pq.read_table(path)["id"].to_pylist()} == {mode_of(path)}
    assert (len(outputs), len(delta_rs_rows(table))) == (2, 80)
    assert first["warnings"]


ACL = "system.posix_acl_access"


def readable_by(user):
    """`u::rw,u:USER:r,g::-,m::r,o::-`, as Linux stores it. The mode shows the mask as if the group could read."""
    entries = [(1, 6, -1), (2, 4, user), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def test_outputs_keep_their_inputs_acl_and_different_ones_are_not_merged(table):
    acls = [readable_by(12345), readable_by(12346)] * 2
    for file, acl in zip(log.live_files(tables.small_files(table)), acls, strict=True):
        try:
            os.setxattr(log.data_path(table, file), ACL, acl)
        except (AttributeError, OSError):
            skip_or_fail("this file system has no POSIX ACLs")

    for _ in range(2):
        cli.run("compact", table)

    outputs = [log.data_path(table, file) for file in log.live_files(table)]
    for path in outputs:
        assert {acls[row // 20] for row in pq.read_table(path)["id"].to_pylist()} == {os.getxattr(path, ACL)}
    assert len(outputs) == 2


def test_a_secret_among_the_properties_reaches_no_state_log_report_or_page(lake, watch, tmp_path):
    table = tables.small_files(lake / "t", properties={"fs.s3a.secret.key": SECRET, "dredger.sort": "id"})
    (pages := tmp_path / "pages").mkdir()
    commands = [
        ["doctor", lake, "--html", pages / "doctor.html"],
        ["maintain", table, "--dry-run"],
        ["watch", lake, "--once", "--min-files", 4, "--mode", "compact-and-vacuum", "--state", watch.state],
        ["status", "--state", watch.state],
        ["history", "--state", watch.state, "--html", pages / "history.html"],
    ]

    for command in commands:
        done = cli.run(*command, "--json")
        assert SECRET not in done.stdout + done.stderr, command

    assert [path for path in files_of(watch.state) | files_of(pages) if SECRET.encode() in path.read_bytes()] == []
    assert SECRET not in json.dumps(log.read_commit(table, log.our_versions(table)[0]))


WITH_PASSWORD = closed_endpoint().replace("//", f"//user:{SECRET}@")


@pytest.mark.parametrize(
    ("arguments", "env"),
    [
        pytest.param([f"s3a://KEY:{SECRET}@lake/t"], None, id="table"),
        pytest.param([f"s3a://KEY:{SECRET}/{SECRET}@lake/t"], None, id="table, with a slash"),
        pytest.param([f"hdfs://user:{SECRET}@lake/t"], None, id="unknown scheme"),
        pytest.param(["s3://lake/t", "--root", f"s3a://KEY:{SECRET}@lake"], None, id="root"),
        pytest.param(["s3://lake/t", "--enqueue", "--state", f"s3a://KEY:{SECRET}@state"], None, id="state"),
        pytest.param(["s3://lake/t"], {"AWS_ENDPOINT_URL": WITH_PASSWORD}, id="endpoint"),
        pytest.param(["db.t", "--catalog", WITH_PASSWORD], None, id="catalog"),
    ],
)
def test_a_password_in_a_url_is_not_repeated(tmp_path, arguments, env):
    limit = [] if "--enqueue" in arguments else ["--time-limit", "100ms"]

    done = cli.run("compact", *arguments, *limit, "--json", status=None, env=env, cwd=tmp_path)

    assert done.returncode in (1, 2)
    assert SECRET not in done.stdout + done.stderr
