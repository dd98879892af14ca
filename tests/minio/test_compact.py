"""Compaction on S3: the requests that it makes and the keys that it can meet."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import WriterProperties, write_deltalake

from minio.tables import add, ids_of, our_versions, put_commit, read_ids, remove, stage, write_table
from support.cli import NO_RETENTION, report, run
from support.log import live_files, of_kind
from support.minio import commit_name
from support.readers import assert_same_rows, delta_rs_arrow, delta_rs_rows, duckdb_rows

MIB = 1 << 20


def data_reads(proxy):
    return [request for request in proxy.requests if request.method in ("GET", "HEAD") and ".parquet" in request.key]


def test_each_small_file_costs_one_get(bucket, proxy, env, tmp_path):
    table = (bucket / "events").upload(write_table(tmp_path, files=40))

    done = report("compact", table, env=env)

    assert (done["outcome"], done["files_removed"], done["files_added"]) == ("committed", 40, 1)
    reads = Counter(request.key for request in data_reads(proxy))
    # The output is looked up before the commit.
    files = live_files(tmp_path) + of_kind(table.commit(done["version"]), "add")
    assert reads == {f"events/{file['path']}": 1 for file in files}
    assert read_ids(table) == ids_of(range(40))


def test_a_second_run_reads_no_data_and_writes_nothing(bucket, proxy, env, tmp_path):
    table = (bucket / "events").upload(write_table(tmp_path))
    report("compact", table, env=env)
    proxy.requests.clear()

    assert report("compact", table, env=env)["outcome"] == "nothing-to-do"
    assert {request.method for request in proxy.requests} <= {"GET", "HEAD"}
    assert data_reads(proxy) == []


def test_with_memory_to_spare_an_output_goes_up_in_few_parts(bucket, proxy, env, tmp_path):
    rng = np.random.default_rng(1)
    for _ in range(4):
        write_deltalake(tmp_path, pa.table({"noise": rng.integers(0, 2**63, 1_400_000)}), mode="append")
    table = (bucket / "parts").upload(tmp_path)

    done = report("compact", table, "--memory", "768MiB", env=env)

    assert 40 * MIB < done["bytes_added"] < 64 * MIB
    assert proxy.operations()["UploadPart"] == 2
    (output,) = of_kind(table.commit(done["version"]), "add")
    written = pq.read_table(pa.BufferReader(table.get(output["path"])))
    assert written.sort_by("noise") == delta_rs_arrow(tmp_path).sort_by("noise")


def test_large_files_are_read_in_ranges_and_written_in_parts(server, bucket, proxy, env, tmp_path):
    rng, rows = np.random.default_rng(1), 2_400_000
    layout = WriterProperties(compression="SNAPPY", max_row_group_size=300_000)
    for file in range(2):
        noise = pa.table(
            {"id": np.arange(file * rows, (file + 1) * rows), "a": rng.random(rows), "b": rng.random(rows)}
        )
        write_deltalake(tmp_path, noise, mode="append", writer_properties=layout)
    inputs = live_files(tmp_path)
    assert all(file["size"] > 40 * MIB for file in inputs)
    table = (bucket / "large").upload(tmp_path)

    done = report("compact", table, "--memory", "256MiB", env=env)

    assert (done["files_removed"], done["files_added"]) == (len(inputs), 1)
    spans = [(request.header("Range") or "").removeprefix("bytes=").split("-") for request in data_reads(proxy)]
    assert all(len(span) == 2 for span in spans), "a large file was fetched whole"
    assert sum(int(last) - int(first) + 1 for first, last in spans) < 1.1 * done["bytes_removed"]
    operations = proxy.operations()
    assert operations["UploadPart"] > 1
    assert operations["CompleteMultipartUpload"] == operations["CreateMultipartUpload"] == 1
    (output,) = of_kind(table.commit(done["version"]), "add")
    assert output["size"] == len(table.get(output["path"]))
    after = delta_rs_arrow(str(table), storage_options=server.variables())
    assert after.sort_by("id").equals(delta_rs_arrow(tmp_path).sort_by("id"))


@pytest.mark.parametrize("name", ["with space", "a+b", "100%/a%2Fb", "día=1/表", "what?#&'"])
def test_odd_keys_survive_compaction_and_vacuum(bucket, env, tmp_path, name):
    days = ["a b", "a+b", "50%", "a/b", "x=y:z", "é表", "<&>?#"]
    source = write_table(tmp_path / "source", files=2 * len(days), days=days)
    table = (bucket / name).upload(source)

    assert report("compact", table, env=env)["files_added"] == len(days)
    assert report("vacuum", table, *NO_RETENTION, env=env)["files_deleted"] == 2 * len(days)

    assert all(key.startswith(f"{name}/") for key in bucket.etags())
    copy = table.download(tmp_path / "copy")
    assert len(list(copy.rglob("*.parquet"))) == len(days)
    assert_same_rows(delta_rs_rows(copy), delta_rs_rows(source))


@pytest.mark.parametrize("url", ["s3a://{}/events", "s3n://{}/events/", "S3://{}/events//"])
def test_other_spellings_name_the_same_table(bucket, env, tmp_path, url):
    table = (bucket / "events").upload(write_table(tmp_path))

    done = report("compact", url.format(bucket.bucket), env=env)

    assert (done["table"], done["files_after"]) == (str(table), 1)
    assert read_ids(table) == ids_of(range(6))


def test_a_table_can_be_a_whole_bucket(bucket, env, tmp_path):
    bucket.upload(write_table(tmp_path))

    done = report("maintain", bucket, *NO_RETENTION, env=env)

    assert (done["compact"]["files_after"], done["vacuum"]["files_deleted"]) == (1, 6)
    assert read_ids(bucket) == ids_of(range(6))


def test_absolute_paths_in_the_same_bucket_are_followed(bucket, env, tmp_path):
    table = (bucket / "clone").upload(write_table(tmp_path / "source", files=1))
    places = {"s3a": table, "s3": bucket / "original"}
    staged = [(scheme, place, stage(place, n)["add"]) for n, (scheme, place) in enumerate(places.items(), 1)]
    urls = [f"{scheme}://{place.bucket}/{place.prefix}{file['path']}" for scheme, place, file in staged]
    put_commit(table, 1, [add(url, file["size"]) for url, (_, _, file) in zip(urls, staged, strict=True)])

    assert report("vacuum", table, *NO_RETENTION, env=env)["files_deleted"] == 0
    assert report("compact", table, env=env)["files_removed"] == 3
    assert report("vacuum", table, *NO_RETENTION, env=env)["files_deleted"] == 2

    assert set(urls) < {file["path"] for file in of_kind(table.commit(2), "remove")}
    assert list((bucket / "original").etags()) == ["staged-2.parquet"]
    assert sorted(row["id"] for row in duckdb_rows(table.download(tmp_path / "copy"))) == ids_of(range(3))


@pytest.mark.parametrize("path", ["s3://{}/events/staged-9.parquet", "../../{}/events/staged-9.parquet"])
def test_a_log_path_into_another_bucket_is_refused(server, bucket, proxy, env, tmp_path, path):
    table, other = (bucket / "events").upload(write_table(tmp_path)), server.new_bucket()
    stray = add(path.format(other.bucket), stage(other / "events", 9)["add"]["size"])
    # The same key in our own bucket, in case the bucket's name were ignored.
    stage(table, 9)
    put_commit(table, 6, [stray])

    refused = run("compact", table, status=1, env=env)

    assert stray["add"]["path"] in refused.stdout + refused.stderr
    removed = [file["path"] for version in our_versions(table) for file in of_kind(table.commit(version), "remove")]
    assert stray["add"]["path"] not in removed
    assert not any("staged-9" in request.key for request in proxy.requests)

    put_commit(table, table.versions()[-1] + 1, [remove(stray["add"]["path"])])
    for mode in ([], ["--lite"]):
        run("vacuum", table, *mode, *NO_RETENTION, status=None, env=env)
    assert {request.bucket for request in proxy.requests} == {bucket.bucket}
    assert "staged-9.parquet" in table.etags()
    assert list(other.etags()) == ["events/staged-9.parquet"]


def commit_just_before_ours(proxy, table, version, actions):
    def race(request):
        if request.method == "PUT" and request.key.endswith(commit_name(version)):
            put_commit(table, version, actions)

    proxy.intercept = race


def test_a_commit_that_loses_to_an_append_takes_the_next_version(bucket, proxy, env, tmp_path):
    table = (bucket / "events").upload(write_table(tmp_path))
    commit_just_before_ours(proxy, table, 6, [stage(table, 6)])

    assert report("compact", table, env=env)["version"] == 7
    assert our_versions(table) == [7]
    assert read_ids(table) == ids_of(range(7))


def test_a_commit_that_loses_to_a_delete_is_dropped_with_its_outputs(bucket, proxy, env, tmp_path):
    table = (bucket / "events").upload(write_table(tmp_path, files=2))
    commit_just_before_ours(proxy, table, 2, [remove(live_files(tmp_path)[0]["path"])])

    assert report("compact", table, env=env)["outcome"] == "conflict"
    assert read_ids(table) == ids_of([1])
    assert [name for name in table.etags() if name.startswith("dredger-")] == []


def test_wrong_credentials_are_not_mistaken_for_a_missing_table(bucket, env, tmp_path):
    table = (bucket / "events").upload(write_table(tmp_path))

    error = report("compact", table, status=1, env={**env, "AWS_SECRET_ACCESS_KEY": "wrong"})["error"]

    assert str(table) in error
    assert "credentials" in error


def test_a_missing_bucket_is_named(env):
    error = report("compact", "s3://no-such-bucket/events", status=1, env=env)["error"]

    assert "no-such-bucket" in error
    assert "NoSuchBucket" in error
