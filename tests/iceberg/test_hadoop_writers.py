"""The Hadoop catalog's writers check and then rename, so they can overwrite a commit."""

import json
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from iceberg.catalogs import HadoopTable
from iceberg.readers import assert_ids
from iceberg.relocate import relocate
from iceberg.small_tables import DAY, HOUR, earlier, ids_of
from iceberg.state import Storage
from support import cli
from support.cli import NO_RETENTION
from support.fake_s3 import start_fake_s3
from support.ministack import MiniStack
from support.net import wait_until

ANY = ("--writers", "any")


@pytest.fixture
def s3():
    """Unlike MiniStack's, its objects can be made older."""
    with start_fake_s3() as running:
        yield running


@pytest.fixture
def bucket(s3):
    """The table's folder in it."""
    return s3.bucket("lake") / "db" / "orders"


@pytest.fixture
def table(lake, s3, bucket):
    moved = HadoopTable(Storage(MiniStack(urlsplit(s3.url).port, lake.folder)), "db", "orders", "s3://lake")
    bucket.upload(relocate(lake.table().folder, lake.folder / "copy", moved.folder))
    return moved


def let_pass(bucket, seconds):
    for name, stored in bucket.objects().items():
        if name.endswith(".metadata.json"):
            bucket.put_all([(name, earlier(stored.body, seconds), stored.modified)])
    bucket.age(seconds)


def commit_as_a_writer(put, base, number):
    """Version `number`, built on `base` and written with no condition. Writers keep no field that they do not know."""
    metadata = {name: value for name, value in base.metadata.items() if not name.startswith("dredger")}
    logged = {"metadata-file": base.path, "timestamp-ms": metadata["last-updated-ms"]}
    metadata |= {"properties": {"owner": "ann"}, "metadata-log": [*metadata["metadata-log"], logged]}
    put(f"metadata/v{number}.metadata.json", json.dumps(metadata).encode())
    put("metadata/version-hint.text", str(number).encode())


def test_on_s3_by_default_nothing_is_committed_or_deleted(table, bucket):
    let_pass(bucket, 10 * DAY)
    before = bucket.etags()

    held = table.dredger("compact", status=1)
    assert held["outcome"] == "held" and "writers=conditional" in held["reason"]
    assert "writers" in table.dredger("vacuum", status=1)["error"]
    table.dredger("maintain", status=1)

    assert bucket.etags() == before


def test_a_dry_run_and_doctor_say_so_beforehand(table):
    assert "writers=conditional" in str(table.dredger("compact", "--dry-run")["warnings"])
    assert "risky-writers" in [finding["code"] for finding in table.dredger("doctor")["findings"]]


def test_an_overwritten_compaction_loses_nothing(table, bucket):
    base = table.state()
    table.dredger("maintain", *ANY, *NO_RETENTION, status=None)
    assert len(table.state().data) == 1

    commit_as_a_writer(bucket.put, base, 5)

    assert table.state().properties == {"owner": "ann"}
    assert base.reachable() <= base.stored()
    assert_ids(table.state(), ids_of(0, 1, 2))


def test_an_overwritten_expiry_loses_nothing(table, bucket):
    base = table.state()
    needed = base.reachable()
    assert table.dredger("vacuum", *ANY, *NO_RETENTION)["snapshots_expired"] == 2
    commit_as_a_writer(bucket.put, base, 5)
    assert needed <= base.stored()


@pytest.mark.parametrize("what_follows", ["a writer's commit", "an hour"])
def test_nothing_rests_on_our_commit_until_it_is_safe(table, bucket, what_follows):
    assert table.dredger("compact", *ANY)["outcome"] == "committed"
    ours = table.state()
    assert table.dredger("compact", "--all", *ANY, status=1)["outcome"] == "held"
    assert table.metadata_path() == ours.path

    if what_follows == "an hour":
        let_pass(bucket, HOUR + 60)
    else:
        commit_as_a_writer(bucket.put, ours, 6)

    assert table.dredger("compact", "--all", *ANY)["outcome"] == "committed"
    assert_ids(table.state(), ids_of(0, 1, 2))


def test_what_an_expiry_freed_goes_later(table, bucket):
    inputs = set(table.state().data)
    table.dredger("compact", *ANY)
    for _ in range(2):
        let_pass(bucket, 10 * DAY)
        table.dredger("vacuum", *ANY)
    assert not inputs & table.state().stored()
    assert_ids(table.state(), ids_of(0, 1, 2))


def test_in_a_folder_a_commit_that_spark_replaces_is_made_again(lake):
    """Spark found the version free just before Dredger took it, and renames its own file over ours."""
    written = lake.table(batches=2)
    written.append(2, snapshot_properties={"spark.app.id": "local-1"})
    table = lake.without_catalog(written)
    base, folder = table.state(), Path(table.folder)

    with cli.background("maintain", *table.arguments(), *NO_RETENTION) as running:
        wait_until((folder / "metadata" / "v5.metadata.json").exists, "our commit", interval=0.005)
        commit_as_a_writer(lambda name, body: (folder / name).write_bytes(body), base, 5)
        assert running.process.wait(timeout=60) == 0

    after = table.state()
    assert (after.properties, len(after.data), len(after.snapshots)) == ({"owner": "ann"}, 1, 1)
    assert_ids(after, ids_of(0, 1, 2))
