"""What Dredger writes is encrypted as what it replaces was."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from minio.tables import (
    ROWS_PER_FILE,
    append_empty_commits,
    append_large_files,
    checkpoints,
    create,
    ids_of,
    our_versions,
    read_copy,
)
from support.cli import NO_RETENTION, report, run
from support.log import of_kind
from support.memory_s3 import BUCKET_KEY, ENCRYPTION, KMS_KEY, error

S3_MANAGED = {ENCRYPTION: "AES256"}


def kms(name):
    return {ENCRYPTION: "aws:kms", KMS_KEY: f"arn:aws:kms:us-east-1:000000000000:key/{name}"}


def encrypt(table, headers):
    for stored in table.objects().values():
        stored.encryption = headers


def outputs(table):
    return {name: stored for name, stored in table.objects().items() if name.startswith("dredger-")}


def demand(s3, headers):
    """A bucket policy that denies any upload to the lake without these headers."""

    def policy(request):
        is_upload = request.operation in ("PutObject", "CreateMultipartUpload") and request.bucket == "lake"
        if is_upload and not headers.items() <= request.encryption.items():
            return error(403, "AccessDenied")
        return None

    s3.intercept = policy


@pytest.mark.parametrize(
    "headers",
    [kms("finance"), {**kms("finance"), BUCKET_KEY: "true"}, {**kms("finance"), ENCRYPTION: "aws:kms:dsse"}],
    ids=["kms", "bucket key", "dual layer"],
)
def test_outputs_commits_and_checkpoints_keep_the_kms_headers(lake, s3_env, headers):
    table = create(lake / "events")
    append_empty_commits(table, 10)
    encrypt(table, headers)

    report("maintain", table, env=s3_env)

    assert len(outputs(table)) == len(our_versions(table)) == len(checkpoints(table)) == 1
    written = {name: stored for name, stored in table.objects().items() if not name.startswith("_delta_log/_last")}
    assert [name for name, stored in written.items() if stored.encryption != headers] == []


def test_an_output_that_is_uploaded_in_parts_keeps_them(s3, lake, s3_env):
    table = create(lake / "events", files=0)
    append_large_files(table)
    encrypt(table, kms("finance"))

    report("compact", table, env=s3_env)

    assert "UploadPart" in {request.operation for request in s3.requests}
    assert [stored.encryption for stored in outputs(table).values()] == [kms("finance")]


@pytest.mark.parametrize("flags", [[], ["--sort", "id"]], ids=["merged", "sorted"])
def test_inputs_under_different_keys_are_not_merged_together(lake, s3_env, flags):
    table = create(lake / "events", files=9)
    keys = [kms("finance"), kms("legal"), {}]
    for number in range(9):
        table.objects()[f"staged-{number}.parquet"].encryption = keys[number % 3]

    # A run may leave some keys' files for the next.
    for _ in keys:
        report("compact", table, *flags, env=s3_env)

    for stored in outputs(table).values():
        ids = pq.read_table(pa.BufferReader(stored.body))["id"].to_pylist()
        batches = {row // ROWS_PER_FILE for row in ids}
        assert all(keys[number % 3] == stored.encryption for number in batches), batches
    removed = [file for version in our_versions(table) for file in of_kind(table.commit(version), "remove")]
    assert len(removed) == 9
    assert read_copy(table) == ids_of(range(9))


@pytest.mark.parametrize("headers", [kms("finance"), S3_MANAGED], ids=["kms", "AES256"])
def test_a_policy_that_demands_the_inputs_header_is_met(s3, lake, s3_env, headers):
    table = create(lake / "events")
    append_empty_commits(table, 10)
    encrypt(table, headers)
    demand(s3, headers)

    done = report("maintain", table, *NO_RETENTION, env=s3_env)

    assert (done["compact"]["files_after"], done["vacuum"]["files_deleted"]) == (1, 6)
    assert checkpoints(table) == [11]
    assert read_copy(table) == ids_of(range(6))


def test_the_stacks_key_is_sent_when_a_policy_demands_one(s3, lake, function):
    # The table is older than the policy.
    table = create(lake / "events")
    append_empty_commits(table, 10)
    encrypt(table, S3_MANAGED)
    demand(s3, kms("stack"))

    for name in ("compact", "vacuum"):
        worker = function(name, mode="compact-and-vacuum", kms_key=kms("stack")[KMS_KEY])
        worker.invoke({"table": str(table)})
        assert worker.errors() == []

    assert our_versions(table) == checkpoints(table) == [11]
    assert read_copy(table) == ids_of(range(6))


def test_the_stacks_key_is_not_sent_unasked(lake, function):
    table = create(lake / "events")

    function("compact", kms_key=kms("stack")[KMS_KEY]).invoke({"table": str(table)})

    assert [stored.encryption for stored in outputs(table).values()] == [{}]


def test_a_policy_that_cannot_be_met_is_a_failure(s3, lake, s3_env):
    table = create(lake / "events")
    before = table.etags()
    demand(s3, kms("unknown"))

    refused = run("compact", table, status=1, env=s3_env)

    assert "AccessDenied" in refused.stdout + refused.stderr
    assert table.etags() == before
