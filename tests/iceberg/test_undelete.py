"""`dredger undelete`, on Iceberg tables in a versioned bucket."""

import pytest

from iceberg.readers import assert_ids, pyiceberg_rows
from iceberg.small_tables import ids_of
from iceberg.state import State
from support import cli
from support.cli import NO_RETENTION


@pytest.fixture
def bucket(lake):
    name, s3 = f"{lake.namespace}-versioned", lake.storage.aws.s3
    s3.create_bucket(Bucket=name)
    s3.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    return name


def undelete(lake, *arguments):
    variables = {**lake.storage.aws.variables, "AWS_ALLOW_HTTP": "true"}
    return cli.report("undelete", *arguments, "--since", "1h", env=variables)


@pytest.mark.parametrize("named_by", ["folder", "catalog"])
def test_what_vacuum_deleted_comes_back_and_snapshots_stay_expired(lake, bucket, named_by):
    table = lake.table(location=f"s3://{bucket}/orders")
    before = table.state()
    arguments = table.arguments() if named_by == "catalog" else [before.location]
    table.dredger("compact")
    stored = before.stored()
    deleted = table.dredger("vacuum", "--list", *NO_RETENTION)["files"]
    vacuumed = table.state()
    assert not set(before.data) & before.stored()

    assert sorted(undelete(lake, *arguments, "--dry-run")["files"]) == sorted(deleted)
    assert not set(before.data) & before.stored()
    assert undelete(lake, *arguments)["files_restored"] == len(deleted)

    assert stored <= before.stored()
    assert_ids(before, ids_of(0, 1, 2))
    assert len(pyiceberg_rows(before, before.snapshot["parent-snapshot-id"])) == len(ids_of(0, 1))
    assert table.metadata_path() == vacuumed.path
    assert undelete(lake, *arguments)["files_restored"] == 0


def test_delete_files_and_old_metadata_come_back_but_not_what_no_vacuum_deletes(lake, bucket):
    table, s3 = lake.table(location=f"s3://{bucket}/orders", batches=1), lake.storage.aws.s3
    old = table.state()
    table.append(1)
    ours = [f"{old.location}/data/{name}" for name in ("a-deletes.parquet", "b.puffin")]
    others = [f"{old.location}/{name}" for name in ("notes.txt", "_checkpoints/1.parquet")]
    for path in [*ours, *others]:
        lake.storage.write(path, b"contents")
    for path in [*ours, *others, old.path]:
        s3.delete_object(Bucket=bucket, Key=path.removeprefix(f"s3://{bucket}/"))

    report = undelete(lake, *table.arguments())

    assert (report["files_restored"], report["files_left_deleted"]) == (3, 2)
    assert old.stored() & {*ours, *others} == set(ours)
    assert_ids(State(lake.storage, old.path), ids_of(0))


def test_a_hadoop_table_does_not_get_back_a_version_that_was_taken_away(lake, bucket):
    """Whichever metadata file has the highest number is current, so bringing that back would be a commit."""
    table, s3 = lake.without_catalog(lake.table(), bucket), lake.storage.aws.s3
    s3.delete_object(Bucket=bucket, Key=table.metadata_path().removeprefix(f"s3://{bucket}/"))
    lake.storage.write(f"{table.folder}/metadata/version-hint.text", b"3")

    undelete(lake, table.folder)

    assert table.metadata_path().endswith("/v3.metadata.json")
