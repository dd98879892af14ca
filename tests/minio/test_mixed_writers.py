"""The two precautions against writers that do not commit with a conditional PUT."""

from datetime import UTC, datetime, timedelta

import pytest

from minio.tables import append, ids_of, our_versions, put_commit, read_ids, stage, write_table
from support.cli import NO_RETENTION, background, report, run
from support.minio import commit_name
from support.net import wait_until

SETTLING_TIME = timedelta(seconds=10)
DYNAMODB_LEFTOVER = "_delta_log/.tmp/00000000000000000005.json.0b9f2c1e-5d0a-4f6e-9a51-7c3d2e8b4a10"


@pytest.mark.parametrize("command", ["compact", "maintain"])
def test_a_table_of_the_dynamodb_log_store_gets_no_commit(bucket, defaults, tmp_path, command):
    table = (bucket / "events").upload(write_table(tmp_path))
    table.put(DYNAMODB_LEFTOVER, table.get(commit_name(5)))
    before = table.etags()

    refused = run(command, table, status=1, env=defaults)

    assert "DynamoDB" in refused.stdout + refused.stderr
    assert "conditional" in refused.stdout + refused.stderr
    assert set(table.etags()) - {"_delta_log/_last_vacuum_info"} == set(before)


def test_conditional_writers_lift_the_dynamodb_refusal(bucket, defaults, tmp_path):
    table = (bucket / "events").upload(write_table(tmp_path))
    table.put(DYNAMODB_LEFTOVER, table.get(commit_name(5)))

    def findings(*flags):
        return {finding["code"] for finding in report("doctor", table, *flags, env=defaults)["findings"]}

    assert "risky-writers" in findings()
    assert "risky-writers" not in findings("--writers", "conditional")
    assert report("compact", table, "--writers", "conditional", env=defaults)["outcome"] == "committed"
    assert read_ids(table) == ids_of(range(6))


@pytest.mark.parametrize(("flags", "waits"), [([], True), (["--writers", "conditional"], False)])
def test_a_commit_of_ours_settles_before_the_next_unless_writers_are_conditional(
    bucket, defaults, tmp_path, flags, waits
):
    table = (bucket / "events").upload(write_table(tmp_path))
    first = report("compact", table, *flags, env=defaults)["version"]
    append(table, [6, 7])

    second = report("compact", table, *flags, env=defaults)["version"]

    first_landed, second_landed = (table.modified(commit_name(version)) for version in (first, second))
    assert (second_landed - first_landed >= SETTLING_TIME) == waits
    assert datetime.now(UTC) - second_landed < SETTLING_TIME, "the run waited after its last commit"
    assert read_ids(table) == ids_of(range(8))


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(["compact", "--all"], id="compact"),
        pytest.param(["vacuum", *NO_RETENTION], id="vacuum"),
        pytest.param(["vacuum", "--lite", *NO_RETENTION], id="lite"),
        pytest.param(["maintain", *NO_RETENTION], id="maintain", marks=pytest.mark.extended),
    ],
)
def test_nothing_is_built_on_a_commit_that_is_overwritten_while_it_settles(bucket, proxy, defaults, tmp_path, command):
    # Ours is version 10, so a checkpoint is due too.
    table = (bucket / "events").upload(write_table(tmp_path, files=10))
    ours = report("compact", table, env=defaults)["version"]
    theirs = [stage(table, 10)]
    proxy.requests.clear()

    with background(command[0], table, *command[1:], env=defaults) as second:
        wait_until(lambda: any(r.key.endswith(commit_name(ours)) for r in proxy.requests), "our commit to be read")
        # Long enough to have done its damage, had it not waited.
        wait_until(lambda: datetime.now(UTC) - table.modified(commit_name(ours)) > SETTLING_TIME / 3, "a while")
        # What Spark's single-driver log store does, having found the version free a moment before we took it.
        put_commit(table, ours, theirs)
        assert second.process.wait(timeout=120) == 0

    assert ours not in our_versions(table)
    assert read_ids(table) == ids_of(range(11))
    if command[0] != "vacuum":
        assert our_versions(table) == [ours + 1]
