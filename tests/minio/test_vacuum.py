"""Vacuum on S3: large listings, odd keys and unfinished uploads."""

import time
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest

from minio.tables import add, ids_of, read_ids, remove, write_table
from support.cli import NO_RETENTION, report
from support.log import DAY, age
from support.tables import commit

MONTH = 30 * DAY


def table_with_dead_files(place, folder, names):
    """Six live files, and these that were removed a month ago."""
    write_table(folder)
    commit(folder, [add(quote(name), 4) for name in names])
    commit(folder, [remove(quote(name)) for name in names])
    age(folder, MONTH)
    return place.upload(folder).put_all((name, b"dead", time.time() - MONTH) for name in names)


@pytest.mark.parametrize(
    ("flags", "readers"),
    [
        pytest.param(["--cross-check=false"], 1, id="alone", marks=pytest.mark.extended),
        pytest.param([], 2, id="cross-checked"),
    ],
)
def test_twenty_thousand_dead_files_go_over_several_short_runs(bucket, proxy, env, tmp_path, flags, readers):
    dead = [f"part-{number:05}-dead.parquet" for number in range(20_000)]
    table = table_with_dead_files(bucket / "events", tmp_path, dead)
    live = {path.name for path in tmp_path.glob("*.parquet")}

    def lists_the_table(request):
        is_listing = request.operation == "ListObjects" and request.query["prefix"] == "events/"
        return is_listing and "delimiter" not in request.query

    def slow_down_listing(request):
        # Twenty pages then take longer than three limits, however fast the machine is.
        if lists_the_table(request):
            time.sleep(0.8)

    proxy.intercept = slow_down_listing
    runs, resume = [], []
    while not runs or runs[-1]["outcome"] == "out-of-time":
        assert len(runs) < 25, "the runs make no headway"
        runs.append(report("vacuum", table, "--time-limit", "5s", *flags, *resume, env=env))
        resume = ["--resume-from", runs[-1]["cursor"]] if runs[-1]["cursor"] else []

    assert len(runs) > 3
    assert (runs[-1]["outcome"], runs[-1]["cursor"]) == ("done", None)
    # A batch that is in flight at the time limit is deleted, but no run can report it.
    assert 0 < sum(done["files_deleted"] for done in runs) <= len(dead)
    assert table.data_files() == live
    assert read_ids(table) == ids_of(range(6))
    prefixes = [request.query["prefix"] for request in proxy.requests if request.operation == "ListObjects"]
    # Each interruption may waste one page and one short batch.
    allowed = len(dead) // 1000 + 1 + len(runs)
    pages = sum(map(lists_the_table, proxy.requests))
    assert pages <= allowed
    # A run that resumes has not seen the start of the listing, and looks at the top folder for other tables.
    assert prefixes.count("events/") - pages <= 2 * len(runs)
    assert proxy.operations()["DeleteObjects"] <= allowed
    # The rest read the log: a few for each reader in each run, and a look before each round of deletes.
    assert len(proxy.requests) <= 4 * allowed + 20 * readers * len(runs), proxy.operations()


def test_keys_that_xml_or_urls_mangle_are_deleted_exactly(bucket, env, tmp_path):
    marks = ["\x01", "\n", "\r", "\t", "\x7f", " ", "+", "%20", "&amp;", "<", "é"]
    table = table_with_dead_files(bucket / "events", tmp_path, [f"dead{mark}x.parquet" for mark in marks])
    table.put_all((f"orphan{mark}x.parquet", b"PAR1", time.time() - MONTH) for mark in marks)
    foreign = {f"notes{mark}x.txt" for mark in marks}
    table.put_all((name, b"mine", time.time() - MONTH) for name in foreign)

    done = report("vacuum", table, env=env)

    assert (done["files_deleted"], done["foreign_files"], done["failures"]) == (2 * len(marks), len(marks), [])
    assert table.data_files() == foreign | {path.name for path in tmp_path.glob("*.parquet")}


def test_a_key_with_an_empty_segment_does_not_stop_the_listing(server, bucket, proxy, env, tmp_path):
    table = table_with_dead_files(bucket / "events", tmp_path, ["dead.parquet"])

    def list_one_more(request):
        # S3 allows such a key and MinIO does not, so the proxy adds it to the listing.
        if request.operation != "ListObjects" or request.query["prefix"] != "events/" or "delimiter" in request.query:
            return None
        entries = server.client.list_objects_v2(Bucket=bucket.bucket, Prefix="events/")["Contents"]
        entries.append({**entries[0], "Key": "events/backup//notes.txt"})
        contents = "".join(
            f"<Contents><Key>{entry['Key']}</Key><Size>{entry['Size']}</Size>"
            f"<LastModified>{entry['LastModified']:%FT%TZ}</LastModified></Contents>"
            for entry in sorted(entries, key=lambda entry: entry["Key"])
            if entry["Key"] > request.query.get("start-after", "")
        )
        return f"<ListBucketResult><IsTruncated>false</IsTruncated>{contents}</ListBucketResult>"

    proxy.intercept = list_one_more
    done = report("vacuum", table, env=env)

    assert (done["files_deleted"], done["foreign_files"]) == (1, 1)
    assert done["foreign_examples"][0].endswith("backup//notes.txt")
    assert "dead.parquet" not in table.etags()


def test_only_uploads_over_a_day_old_are_aborted(server, bucket, proxy, env, tmp_path):
    table = (bucket / "events").upload(write_table(tmp_path))
    hours_old = {"events/new.parquet": 0, "events/slow.parquet": 23, "events/stale.parquet": 25}
    ids = {key: server.client.create_multipart_upload(Bucket=bucket.bucket, Key=key)["UploadId"] for key in hours_old}

    def list_uploads(request):
        # MinIO lists uploads by exact key only, and cannot backdate them. The aborts do reach it.
        if request.operation != "ListMultipartUploads":
            return None
        assert request.query["prefix"] == "events/"
        uploads = "".join(
            f"<Upload><Key>{key}</Key><UploadId>{ids[key]}</UploadId>"
            f"<Initiated>{datetime.now(UTC) - timedelta(hours=hours):%FT%TZ}</Initiated></Upload>"
            for key, hours in hours_old.items()
        )
        return f"<ListMultipartUploadsResult><IsTruncated>false</IsTruncated>{uploads}</ListMultipartUploadsResult>"

    def unfinished():
        return {upload["Key"] for upload in server.client.list_multipart_uploads(Bucket=bucket.bucket)["Uploads"]}

    proxy.intercept = list_uploads
    vacuum = ["vacuum", table, *NO_RETENTION]

    report(*vacuum, "--dry-run", env=env)
    assert unfinished() == set(hours_old)
    assert report(*vacuum, env=env)["uploads_aborted"] == 1
    assert unfinished() == {"events/new.parquet", "events/slow.parquet"}


def test_a_table_whose_name_starts_with_ours_is_left_alone(bucket, env, tmp_path):
    table = table_with_dead_files(bucket / "events", tmp_path / "a", ["dead.parquet"])
    neighbour = table_with_dead_files(bucket / "events-old", tmp_path / "b", ["dead.parquet"])
    before = neighbour.etags()

    assert report("vacuum", table, env=env)["files_deleted"] == 1
    assert neighbour.etags() == before
