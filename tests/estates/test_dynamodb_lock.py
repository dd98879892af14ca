"""Beside the releases of delta-rs that commit through a DynamoDB lock."""

import random
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from itertools import count

import pytest

from minio.racing import at_random, nth_write, race_until, run_until
from minio.tables import append_empty_commits, commit_bytes, create, our_versions, read_ids, stage
from support.cli import NO_RETENTION, environment, report
from support.fake_lambda import commit_event, sqs_batch, start_function
from support.log import DAY
from support.marks import extended_except
from support.ministack import start_ministack
from support.net import closed_endpoint
from support.paths import ROOT
from support.proxy import proxy_to
from support.tools import tool_venv

RELEASES = {"1.5.0": "delta-rs-dynamodb", "1.6.0": "delta-rs-1.6"}
JOIN = ("--writers", "dynamodb")
every_release = pytest.mark.parametrize("release", RELEASES)


class Estate:
    """MinIO for the tables, and MiniStack for the lock."""

    def __init__(self, minio, ministack):
        self.minio, self.ministack = minio, ministack
        self.env = {**minio.variables(), "AWS_ENDPOINT_URL_DYNAMODB": ministack.url}

    def try_appending(self, release, table, ids, lock="delta_log"):
        """Returns the ids that delta-rs acknowledged."""
        script = ROOT / "tests" / "minio" / "dynamodb_writer.py"
        command = [tool_venv(RELEASES[release]) / "python", "-P", script, str(table), *map(str, ids)]
        env = environment({**self.env, "DELTA_DYNAMO_TABLE_NAME": lock})
        printed = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True).stdout
        return [int(line) for line in printed.split()]

    def append(self, release, table, ids, lock="delta_log"):
        assert self.try_appending(release, table, ids, lock) == list(ids)

    def items(self, table):
        found = self.ministack.dynamodb.scan(TableName="delta_log")["Items"]
        return [item for item in found if f"//{table.bucket}/" in item["tablePath"]["S"]]

    @contextmanager
    def proxies(self):
        """Yields them, and an environment that sends Dredger through them."""
        with proxy_to(self.minio.port) as to_s3, proxy_to(self.ministack.port) as to_lock:
            yield [to_s3, to_lock], {**self.minio.variables(to_s3.url), "AWS_ENDPOINT_URL_DYNAMODB": to_lock.url}


@pytest.fixture(scope="module")
def estate(minio, tmp_path_factory):
    with start_ministack(tmp_path_factory.mktemp("ministack"), enforces_iam=False) as ministack:
        ministack.create_lock_table()
        yield Estate(minio, ministack)


@pytest.fixture
def table(minio):
    return minio.new_bucket() / "events"


@every_release
def test_the_writer_goes_on_after_a_kill_at_any_write(estate, minio, release):
    stuck_after = []
    with estate.proxies() as (proxies, env):
        for number in count():
            table = minio.new_bucket() / "events"
            estate.append(release, table, range(3))
            ending = run_until(proxies, env, ["compact", table, *JOIN], nth_write(number))
            if not estate.try_appending(release, table, [3]):
                stuck_after.append(number)
                report("vacuum", table, *JOIN, env=estate.env)
                estate.append(release, table, [3])
            assert read_ids(table) == list(range(4))
            assert {item["complete"]["S"] for item in estate.items(table)} == {"true"}
            if ending == "finished":
                break
    # The probe's three, the output, the temporary file, the claim, the commit, the delete and the completion.
    assert number == 9
    # 1.6.0 cannot recover a claim, not even its own, while both the commit and its temporary file exist.
    assert stuck_after == ([6] if release == "1.6.0" else [])
    assert our_versions(table) == [3]


@pytest.mark.parametrize("release", extended_except(RELEASES, ["1.6.0"]))
def test_no_acknowledged_row_is_lost_while_compactors_race_and_die(estate, table, release):
    estate.append(release, table, range(3))
    endings, acknowledged = [], [0, 1, 2]

    def write(stop):
        for first in count(3, 5):
            if stop.is_set():
                return
            acknowledged.extend(estate.try_appending(release, table, range(first, first + 5)))

    def compact_and_die(seed, command, stop):
        rng = random.Random(seed)
        with estate.proxies() as (proxies, env):
            while not stop.wait(rng.uniform(0, 0.3)):
                endings.append(run_until(proxies, env, [command, table, *JOIN], at_random(rng)))

    def has_seen_enough():
        return Counter(endings)["killed"] >= 6 and len(our_versions(table)) >= 3

    compactors = [partial(compact_and_die, *each) for each in enumerate(["compact", "compact", "maintain"])]
    race_until(has_seen_enough, [write, *compactors], interval=3)

    report("vacuum", table, *JOIN, env=estate.env)
    found = read_ids(table)
    assert set(acknowledged) <= set(found)
    assert len(found) == len(set(found))
    assert len(acknowledged) > 20


@every_release
@pytest.mark.parametrize("command", [["compact"], ["vacuum", *NO_RETENTION], ["maintain"]], ids=lambda words: words[0])
def test_a_lock_that_is_not_declared_stops_all_changes(estate, table, release, command):
    estate.append(release, table, range(3))
    before = table.etags()

    error = report(*command, table, status=1, env=estate.env)["error"]

    assert "has an item" in error and "writers=dynamodb" in error
    assert table.etags() == before


@every_release
def test_a_lock_table_of_another_name_gets_no_commit_until_it_is_joined(estate, table, release):
    estate.ministack.create_lock_table(lock := f"team-{release}")
    estate.append(release, table, range(3), lock)
    before = table.etags()

    assert "writers=dynamodb" in str(report("compact", table, status=1, env=estate.env))
    assert table.etags() == before

    report("compact", table, *JOIN, "--lock-table", lock, env=estate.env)
    estate.append(release, table, [3], lock)
    assert (our_versions(table), read_ids(table)) == ([3], [0, 1, 2, 3])


def test_a_commit_copied_in_parts_is_a_sign_where_the_lock_cannot_be_read(estate, table):
    estate.append("1.6.0", table, range(3))
    env = {**estate.env, "AWS_ENDPOINT_URL_DYNAMODB": closed_endpoint()}

    assert "by copying" in report("compact", table, status=1, env=env)["error"]


@pytest.mark.parametrize(("reason", "outcome"), [("CopyObject", "refused"), ("PutObject", "held")])
def test_a_commit_announced_as_a_copy_is_a_sign_for_the_functions(estate, minio, table, reason, outcome):
    estate.append("1.5.0", table, range(3))
    settings = {"DREDGER_BUCKET": table.bucket, "DREDGER_STATE_BUCKET": minio.new_bucket().bucket}
    env = {**estate.env, **settings, "AWS_ENDPOINT_URL_DYNAMODB": closed_endpoint()}
    event = commit_event(table, 2)
    event["detail"]["reason"] = reason

    with start_function("count", env) as counter, start_function("compact", env) as compactor:
        counter.invoke(event)
        compactor.attempt(sqs_batch({"table": str(table)}))

        assert compactor.job_outcomes() == [outcome]


@pytest.mark.parametrize(("age", "status"), [(DAY, 1), (30 * DAY, 0)])
def test_a_recent_temporary_file_of_delta_rs_is_a_sign(estate, table, age, status):
    name = "_delta_log/_commit_0b9f2c1e-5d0a-4f6e-9a51-7c3d2e8b4a10.json.tmp"
    create(table).put_all([(name, b"{}", time.time() - age)])

    assert (name in report("compact", table, status=status, env=estate.env).get("error", "")) == bool(status)


def test_a_commit_that_spark_left_pending_is_recovered_under_its_scheme(estate, table):
    create(table)
    name = f"{1:020}.json"
    table.put_all([(f"_delta_log/.tmp/{name}.1", commit_bytes([stage(table, 6)]), time.time() - 120)])
    fields = {"tablePath": f"s3a://{table.bucket}/events", "fileName": name, "tempPath": f".tmp/{name}.1"}
    item = {field: {"S": value} for field, value in {**fields, "complete": "false"}.items()}
    estate.ministack.dynamodb.put_item(TableName="delta_log", Item=item)

    assert "lock-scheme=s3a" in report("compact", table, *JOIN, status=1, env=estate.env)["error"]
    done = report("compact", table, *JOIN, "--lock-scheme", "s3a", env=estate.env)

    assert (done["version"], done["files_removed"]) == (2, 7)
    claims = [(each["tablePath"]["S"], each["complete"]["S"]) for each in estate.items(table)]
    assert claims == [(fields["tablePath"], "true")] * 2
    assert all(abs(int(each["expireTime"]["N"]) - time.time() - DAY) < 600 for each in estate.items(table))
    assert read_ids(table) == list(range(70))


def test_a_path_that_delta_rs_encodes_is_claimed_under_its_spelling(estate, minio):
    table = minio.new_bucket() / "my évents"
    estate.append("1.6.0", table, range(3))

    report("compact", table, *JOIN, env=estate.env)
    estate.append("1.6.0", table, [3])

    assert len({item["tablePath"]["S"] for item in estate.items(table)}) == 1
    assert (our_versions(table), read_ids(table)) == ([3], [0, 1, 2, 3])


def test_a_lock_table_that_does_not_exist_is_named(estate, table):
    error = report("compact", create(table), *JOIN, "--lock-table", "typo", status=1, env=estate.env)["error"]

    assert "typo" in error and "lock-table" in error
    assert our_versions(table) == []


@every_release
def test_another_lock_table_than_the_writers_is_refused(estate, table, release):
    estate.append(release, table, range(3))
    estate.ministack.create_lock_table(other := f"other-{release}")

    error = report("compact", table, *JOIN, "--lock-table", other, status=1, env=estate.env)["error"]

    assert "has no claim" in error and "lock-table" in error
    assert our_versions(table) == []


def test_a_newer_writer_does_not_hide_the_lock(estate, table):
    estate.append("1.5.0", table, range(3))
    append_empty_commits(table, 1)

    assert "has an item" in report("compact", table, status=1, env=estate.env)["error"]
