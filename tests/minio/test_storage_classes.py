"""Reading or replacing a file in a cheaper storage class costs fees, so only a person may ask for it."""

import pytest

from minio.tables import create, ids_of, read_copy
from support.cli import report
from support.log import of_kind

COLD = {"staged-1.parquet", "staged-4.parquet"}


def table_with_cold_files(lake, storage_class="STANDARD_IA"):
    table = create(lake / "events", files=8)
    for name in COLD:
        table.objects()[name].storage_class = storage_class
    return table


def assert_only_standard_files_were_merged(s3, table):
    assert [request.key for request in s3.requests if request.key.removeprefix("events/") in COLD] == []
    removed = {file["path"] for file in of_kind(table.commit(1), "remove")}
    assert removed == {f"staged-{number}.parquet" for number in range(8)} - COLD
    assert read_copy(table) == ids_of(range(8))


@pytest.mark.parametrize("storage_class", ["STANDARD_IA", "ONEZONE_IA", "GLACIER_IR", "GLACIER"])
def test_automatic_compaction_leaves_other_classes_unread(s3, lake, s3_env, storage_class):
    table = table_with_cold_files(lake, storage_class)

    done = report("compact", table, "--auto", "--min-files", 4, env=s3_env)

    assert_only_standard_files_were_merged(s3, table)
    assert any("storage class" in warning for warning in done["warnings"])


def test_the_pipeline_leaves_them_and_does_not_come_back_for_them(s3, lake, function):
    table = table_with_cold_files(lake)
    sweep, compact = function("sweep", min_files=4), function("compact", min_files=4)

    sweep.invoke({"task": "compact"})
    compact.deliver(sweep.sent["compact"].pop())

    assert_only_standard_files_were_merged(s3, table)
    assert compact.metric("Failures") == 0
    assert compact.sent["compact"] == []


def test_a_manual_run_takes_them(lake, s3_env):
    table = table_with_cold_files(lake)

    assert report("compact", table, env=s3_env)["files_removed"] == 8
