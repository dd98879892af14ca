"""`dredger undelete`, on a versioned bucket."""

import time

import pytest

from minio.tables import ids_of, read_ids, write_table
from support.cli import NO_RETENTION, report


def set_versioning(server, bucket, status):
    server.client.put_bucket_versioning(Bucket=bucket.bucket, VersioningConfiguration={"Status": status})


def data_versions(server, bucket):
    listing = server.client.list_object_versions(Bucket=bucket.bucket)
    return {(version["Key"], version["VersionId"]) for version in listing["Versions"]}


def compact_and_vacuum(table, env):
    """Returns the names that were deleted."""
    report("compact", table, env=env)
    # S3 dates a commit to the second.
    time.sleep(1.1)
    return report("vacuum", table, *NO_RETENTION, "--list", env=env)["files"]


@pytest.fixture
def table(server, bucket, tmp_path):
    set_versioning(server, bucket, "Enabled")
    return (bucket / "events").upload(write_table(tmp_path, days=["a b+é", "c"]))


def test_what_vacuum_deleted_comes_back_and_no_version_with_data_goes(server, bucket, table, env):
    deleted = compact_and_vacuum(table, env)
    vacuumed, versions = table.etags(), data_versions(server, bucket)

    rehearsal = report("undelete", table, "--since", "1h", "--dry-run", env=env)
    assert sorted(rehearsal["files"]) == sorted(deleted) and len(deleted) == 6
    assert table.etags() == vacuumed

    assert report("undelete", table, "--since", "1h", env=env)["files_restored"] == 6
    assert read_ids(table, version=5) == ids_of(range(6))
    assert data_versions(server, bucket) == versions
    assert report("undelete", table, "--since", "1h", env=env)["files_restored"] == 0


def test_only_what_was_deleted_in_the_period_comes_back(table, env):
    compact_and_vacuum(table, env)
    time.sleep(2.1)
    assert report("undelete", table, "--since", "1s", env=env)["files_restored"] == 0


def test_what_no_vacuum_of_this_table_deleted_stays_deleted(table, env):
    others = ["notes.txt", f"_delta_log/{99:020}.json", f"inner/_delta_log/{0:020}.json", "inner/part-0.parquet"]
    for name in others:
        table.put(name, b"{}")
    table.delete(others)

    done = report("undelete", table, "--since", "1h", env=env)

    assert (done["files_restored"], done["files_left_deleted"]) == (0, 4)
    assert table.etags().keys().isdisjoint(others)


def test_a_file_whose_data_has_expired_is_named(server, bucket, table, env):
    lost, *_ = compact_and_vacuum(table, env)
    for key, version in data_versions(server, bucket):
        if key == table.prefix + lost:
            server.client.delete_object(Bucket=bucket.bucket, Key=key, VersionId=version)

    done = report("undelete", table, "--since", "1h", env=env, status=1)

    assert (done["files_restored"], [failure["file"] for failure in done["failures"]]) == (5, [lost])


def test_a_marker_made_while_versioning_was_suspended_is_left(server, bucket, table, env):
    set_versioning(server, bucket, "Suspended")
    compact_and_vacuum(table, env)
    versions = data_versions(server, bucket)

    done = report("undelete", table, "--since", "1h", env=env, status=1)

    assert done["files_restored"] == 0 and "suspended" in done["failures"][0]["error"]
    assert data_versions(server, bucket) == versions


def test_a_bucket_without_versions_is_refused(bucket, env, tmp_path):
    table = (bucket / "events").upload(write_table(tmp_path, files=1))
    assert "not versioned" in report("undelete", table, "--since", "1h", env=env, status=1)["error"]
