"""Another engine vacuums the table between a compaction's upload and its commit."""

from deltalake import DeltaTable

from minio.tables import create, ids_of, our_versions, read_copy
from support.cli import report
from support.minio import commit_name


def assert_dropped(table, done):
    assert our_versions(table) == []
    assert done["outcome"] == "conflict"
    assert "vacuum" in done["warnings"][0]
    assert read_copy(table) == ids_of(range(6))


def test_nothing_is_committed_after_a_delta_rs_vacuum_without_retention(s3, lake, s3_env, tmp_path):
    table = create(lake / "events")

    def vacuum_before_our_commit(request):
        if request.method == "PUT" and request.key.endswith(commit_name(1)):
            copy = table.download(tmp_path)
            deleted = DeltaTable(copy).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
            table.delete(deleted)
            for name in map(commit_name, (1, 2)):
                table.put(name, (copy / name).read_bytes())

    s3.intercept = vacuum_before_our_commit

    assert_dropped(table, report("compact", table, env=s3_env))


def test_nothing_is_committed_after_a_vacuum_that_logs_nothing(s3, lake, s3_env):
    table = create(lake / "events")

    def delete_our_outputs(_):
        table.delete([name for name in table.etags() if name.startswith("dredger-") and ".probe." not in name])

    s3.intercept = delete_our_outputs

    assert_dropped(table, report("compact", table, env=s3_env))
