"""Bucket policies and lifecycle rules act on an object's tags, so the tags follow the rows."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from minio.tables import (
    ROWS_PER_FILE,
    append_large_files,
    create,
    ids_of,
    our_versions,
    read_ids,
)
from support.cli import report, run
from support.memory_s3 import error

# A write sends its tags as a URL's query.
RESTRICTED = {"classification": "restricted", "cost centre": "a+b=c/d"}
PUBLIC = {"classification": "public"}


def tag(table, name, tags):
    tagging = {"TagSet": [{"Key": key, "Value": value} for key, value in tags.items()]}
    table.server.client.put_object_tagging(Bucket=table.bucket, Key=table.prefix + name, Tagging=tagging)


def tags_of_outputs(table):
    def tags_of(name):
        found = table.server.client.get_object_tagging(Bucket=table.bucket, Key=table.prefix + name)["TagSet"]
        return {each["Key"]: each["Value"] for each in found}

    return {name: tags_of(name) for name in table.etags() if name.startswith("dredger-")}


@pytest.mark.parametrize("flags", [[], ["--sort", "id"]], ids=["merged", "sorted"])
def test_outputs_keep_their_inputs_tags_and_different_tags_are_not_merged(bucket, env, flags):
    table, kinds = create(bucket / "events"), [RESTRICTED, PUBLIC, {}]
    for number in (0, 1, 3, 4):
        tag(table, f"staged-{number}.parquet", kinds[number % 3])

    # A run may leave some tags' files for the next.
    first, *_ = [report("compact", table, *flags, env=env) for _ in kinds]

    outputs = tags_of_outputs(table)
    for name, tags in outputs.items():
        ids = pq.read_table(pa.BufferReader(table.get(name)))["id"].to_pylist()
        assert all(kinds[row // ROWS_PER_FILE % 3] == tags for row in ids)
    assert all(tags in outputs.values() for tags in kinds)
    assert first["warnings"]
    assert read_ids(table) == ids_of(range(6))


def test_an_output_that_is_uploaded_in_parts_keeps_them(bucket, proxy, env):
    table = create(bucket / "events", files=0)
    for name in append_large_files(table):
        tag(table, name, RESTRICTED)

    report("compact", table, "--compression", "snappy", env=env)

    assert proxy.operations()["UploadPart"]
    assert list(tags_of_outputs(table).values()) == [RESTRICTED]


def test_files_without_tags_cost_no_request(bucket, proxy, env):
    assert report("compact", create(bucket / "events"), env=env)["files_removed"] == 6
    assert not proxy.operations()["GetObjectTagging"]


def test_tags_that_cannot_be_read_are_not_dropped(s3, lake, s3_env):
    table = create(lake / "events")

    def deny_tags(request):
        if request.operation == "GetObjectTagging":
            return error(403, "AccessDenied")
        reply = s3.serve(request)
        if "staged-" in request.key:
            reply.headers["x-amz-tagging-count"] = "1"
        return reply

    s3.intercept = deny_tags

    done = run("compact", table, status=1, env=s3_env)

    assert "AccessDenied" in done.stdout + done.stderr
    assert our_versions(table) == []
