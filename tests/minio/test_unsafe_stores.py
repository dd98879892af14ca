"""Stores on which Dredger would do harm: a clock unlike ours, no conditional PUT, or keys unlike the log's paths."""

import pytest

from minio.tables import create, our_versions, put_commit, remove
from support.cli import report, run
from support.fake_lambda import sqs_batch
from support.log import DAY, age, live_files
from support.minio import commit_name
from support.tables import partitioned

MINUTE = 60


def table_with_a_retained_file(s3, lake, clock_offset):
    """By the store's clock, which is also the writer's, a file was removed a moment ago."""
    s3.clock_offset = clock_offset
    table = create(lake / "events")
    removal = remove("staged-0.parquet")
    removal["remove"]["deletionTimestamp"] = int(s3.now() * 1000)
    put_commit(table, 1, [removal])
    return table


@pytest.mark.parametrize("command", ["compact", "vacuum", "maintain"])
@pytest.mark.parametrize("offset", [-8 * DAY, 20 * MINUTE], ids=["we are 8 days fast", "we are 20 minutes slow"])
def test_a_wrong_clock_is_refused(s3, lake, s3_env, command, offset):
    table = table_with_a_retained_file(s3, lake, offset)
    before = table.etags()

    done = run(command, table, status=None, env=s3_env)

    assert table.etags() == before
    assert done.returncode == 1
    assert "clock" in done.stdout + done.stderr


def test_the_vacuum_function_refuses_a_wrong_clock(s3, lake, function):
    table = table_with_a_retained_file(s3, lake, -8 * DAY)
    before = table.etags()
    vacuum = function("vacuum", mode="compact-and-vacuum")

    vacuum.attempt(sqs_batch({"table": str(table)}))

    assert table.etags() == before
    assert "clock" in vacuum.errors()[0]


@pytest.mark.parametrize("offset", [-10 * MINUTE, 10 * MINUTE])
def test_a_clock_that_is_a_little_off_is_accepted(s3, lake, s3_env, offset):
    table = table_with_a_retained_file(s3, lake, offset)

    done = report("maintain", table, env=s3_env)

    assert (done["compact"]["files_after"], done["vacuum"]["files_deleted"]) == (1, 0)


@pytest.mark.parametrize("writers", ["any", "conditional"])
def test_a_server_that_ignores_if_none_match_gets_no_commit(s3, lake, writers):
    table = create(lake / "events")
    before = table.etags()
    s3.honours_if_none_match = False

    done = run("compact", table, "--writers", writers, status=None, env=s3.variables())

    assert our_versions(table) == []
    assert done.returncode == 1
    assert "If-None-Match" in done.stdout + done.stderr
    assert table.etags() == before


def test_the_compact_function_never_commits_to_such_a_server(s3, lake, function):
    table = create(lake / "events")
    s3.honours_if_none_match = False
    compact = function("compact")

    # A warm function must not take its first, failed check for a proof.
    for _ in range(2):
        compact.attempt(sqs_batch({"table": str(table)}))

    assert our_versions(table) == []
    assert ["If-None-Match" in line for line in compact.errors()] == [True, True]


def test_a_sound_server_is_probed_once_and_the_probe_is_removed(s3, lake, function):
    tables = [create(lake / name) for name in ("first", "second")]
    compact = function("compact")

    for table in tables:
        compact.invoke({"table": str(table)})

    probes = [request for request in s3.requests if request.method == "PUT" and ".probe." in request.key]
    assert [request.header("If-None-Match") for request in probes] == ["*", "*"]
    assert [name for name in lake.etags() if ".probe." in name] == []
    assert [our_versions(table) for table in tables] == [[1], [1]]


def test_a_dry_run_makes_no_probe(s3, lake, s3_env):
    table = create(lake / "events")

    report("maintain", table, "--dry-run", env=s3_env)

    assert all(request.is_read for request in s3.requests)


@pytest.mark.parametrize("command", ["vacuum", "maintain"])
def test_keys_that_were_encoded_twice_are_not_taken_for_orphans(bucket, env, tmp_path, command):
    # deltalake 0.10.1 logged `day=R%26D`, which names the folder `day=R&D`, and wrote to `day=R%2526D`.
    partitioned(tmp_path, {"R&D": 2})
    (tmp_path / "day=R%26D").rename(tmp_path / "day=R%2526D")
    log = tmp_path / commit_name(1)
    log.write_text(log.read_text().replace("R%2526D", "R%26D"))
    age(tmp_path, 30 * DAY)
    table = (bucket / "events").upload(tmp_path)
    before = table.etags()

    done = run(command, table, "--json", status=None, env=env)

    assert before.items() <= table.etags().items()
    assert any(file["path"].rpartition("/")[2] in done.stdout for file in live_files(tmp_path))
    if command == "vacuum":
        assert done.returncode == 0
