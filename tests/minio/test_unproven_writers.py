"""On S3, Dredger commits only where the log proves that no other writer can overwrite the commit."""

import pytest
from deltalake import DeltaTable

from minio.tables import (
    append,
    append_empty_commits,
    commit_bytes,
    create,
    ids_of,
    our_versions,
    put_commit,
    put_orphans,
    read_copy,
    read_ids,
    remove,
    stage,
)
from support import log, tables
from support.cli import NO_RETENTION, report, run
from support.fake_lambda import sqs_batch
from support.log import DAY, HOUR, SPARK, commit_info, now_millis, of_kind
from support.minio import commit_name

# Longer than any commit takes to settle.
A_WHILE = 60
ANY = ("--writers", "any")


def spark_appends(table, number=6):
    put_commit(table, table.versions()[-1] + 1, [commit_info(engine=SPARK), stage(table, number)])
    return table


@pytest.fixture
def table(bucket):
    """Six files by a writer that is proved safe."""
    return create(bucket / "events")


def assert_held(table, env, named="Spark"):
    before = table.etags()

    done = report("compact", table, status=1, env=env)

    assert (done["outcome"], len(done["failures"])) == ("held", 1)
    assert named in done["reason"] and "writers=conditional" in done["reason"]
    assert table.etags() == before


def assert_committed_under_proof(table, env):
    version = report("compact", table, env=env)["version"]

    assert of_kind(table.commit(version), "commitInfo")[0]["dredger.writers"] == "1:proven"
    assert read_ids(table) == ids_of(range(7))


@pytest.mark.parametrize(
    ("info", "named"),
    [
        pytest.param({"engineInfo": SPARK}, "Spark", id="Spark"),
        pytest.param({"engineInfo": "Apache-Spark/4.2.0 Delta-Lake/4.5.0"}, "Spark", id="Spark without its write id"),
        pytest.param({"engineInfo": "Databricks-Runtime/15.4.x-scala2.12"}, "Databricks", id="Databricks"),
        pytest.param({"clusterId": "trino-479-coordinator"}, "rino", id="Trino"),
        pytest.param({"engineInfo": "Kernel-4.0.0/DeltaSink"}, "Kernel", id="Kernel"),
        pytest.param({"engineInfo": "delta-rs:py-1.5.0"}, "1.5.0", id="delta-rs 1.5.0"),
        pytest.param({"engineInfo": "delta-rs:0.32.4"}, "0.32.4", id="an old crate"),
        pytest.param({"clientVersion": "delta-rs.py-0.25.5"}, "0.25.5", id="delta-rs 0.25.5"),
        pytest.param({"clientVersion": "delta-rs.py-1.7.0", "engineInfo": "ingest/2"}, "ingest/2", id="unknown"),
        pytest.param(None, "", id="no commitInfo"),
    ],
)
def test_a_writer_without_proof_holds_compaction(table, defaults, info, named):
    first = [{"commitInfo": {"timestamp": now_millis(), "operation": "WRITE", **info}}] if info else []
    table.put(commit_name(1), commit_bytes([*first, stage(table, 6)]))

    assert_held(table, defaults, named)


@pytest.mark.parametrize(
    "engine", ["delta-rs:py-1.5.1", "delta-rs:py-1.6.0", "delta-rs:py-1.6.1", "delta-rs:py-1.10.0", "delta-rs:1.0.0"]
)
def test_a_release_of_delta_rs_that_put_its_commit_is_proof(table, defaults, engine):
    put_commit(table, 1, [commit_info(engine=engine), stage(table, 6)])

    assert_committed_under_proof(table, defaults)


def test_the_etag_of_a_commit_that_was_copied_here_later_is_no_proof(table, defaults):
    made = now_millis() - DAY * 1000
    put_commit(table, 1, [commit_info(engine="delta-rs:py-1.6.0", timestamp=made), stage(table, 6)])

    assert_held(table, defaults, "1.6.0")


def test_the_write_id_of_sparks_conditional_put_is_proof(server, table, defaults):
    server.client.put_object(
        Bucket=table.bucket,
        Key=table.prefix + commit_name(1),
        Body=commit_bytes([commit_info(engine="Apache-Spark/4.2.0 Delta-Lake/4.5.0"), stage(table, 6)]),
        Metadata={"delta-log-store-write-id": "0b9f2c1e-5d0a-4f6e-9a51-7c3d2e8b4a10"},
    )

    assert_committed_under_proof(table, defaults)


def test_newer_commits_and_a_checkpoint_do_not_hide_a_writer(server, table, defaults):
    append_empty_commits(spark_appends(table), 30)
    DeltaTable(str(table), storage_options=server.variables()).create_checkpoint()
    append_empty_commits(table, 2)

    assert_held(table, defaults)


@pytest.mark.parametrize(("days_before", "outcome"), [(29, "held"), (31, "committed")])
def test_a_writer_is_forgotten_thirty_days_before_the_newest_commit(bucket, defaults, tmp_path, days_before, outcome):
    tables.commit(tables.small_files(tmp_path), [], engine=SPARK)
    log.age(tmp_path, days_before * DAY)
    tables.append(tmp_path, tables.events(1))
    log.age(tmp_path, 100 * DAY)

    assert report("compact", (bucket / "events").upload(tmp_path), status=None, env=defaults)["outcome"] == outcome


def test_a_commit_of_ours_that_had_no_proof_does_not_hide_a_writer(s3, lake):
    table = spark_appends(create(lake / "events"))
    report("compact", table, "--writers", "conditional", env=s3.variables())
    table.age(A_WHILE)
    append(table, [7, 8])

    assert_held(table, s3.variables())


def test_a_commit_of_ours_that_had_proof_does_not_vouch_for_later_writers(s3, lake):
    table = create(lake / "events")
    report("compact", table, env=s3.variables())
    table.age(A_WHILE)

    assert_held(spark_appends(table), s3.variables())


def test_a_writer_that_turns_up_during_the_rewrite_holds_the_commit(table, proxy, defaults):
    def arrive(request):
        if request.method == "PUT" and request.key.endswith(".parquet") and table.versions() == [0]:
            spark_appends(table)

    proxy.intercept = arrive

    assert report("compact", table, status=1, env=defaults)["outcome"] == "held"
    assert table.versions() == [0, 1]
    assert [name for name in table.etags() if name.startswith("dredger-")] == []


def test_with_nothing_to_compact_nothing_is_held(bucket, defaults):
    table = spark_appends(create(bucket / "events", files=0))

    assert report("compact", table, env=defaults)["outcome"] == "nothing-to-do"


def test_a_dry_run_says_so_beforehand(table, defaults):
    warnings = report("compact", spark_appends(table), "--dry-run", env=defaults)["warnings"]

    assert any("Spark" in warning and "writers=conditional" in warning for warning in warnings)


def test_doctor_says_so_for_a_whole_prefix(bucket, table, defaults):
    spark_appends(table)
    safe = create(bucket / "safe")

    found = {entry["table"]: entry for entry in report("doctor", bucket, env=defaults)["tables"]}

    for entry, is_held in ((found[str(table)], True), (found[str(safe)], False)):
        assert ("risky-writers" in {finding["code"] for finding in entry["findings"]}) == is_held
        assert entry["automatic"]["compacts"] != is_held


def test_maintain_goes_on_to_the_vacuum(table, defaults):
    orphans = put_orphans(spark_appends(table), 3)

    done = report("maintain", table, status=1, env=defaults)

    assert (done["compact"]["outcome"], done["vacuum"]["files_deleted"]) == ("held", 3)
    assert (our_versions(table), orphans & set(table.etags())) == ([], set())


def test_a_recursive_run_fails_and_goes_on_to_the_next_table(bucket, table, defaults):
    spark_appends(table)
    safe = create(bucket / "safe")

    assert report("compact", bucket, "--recursive", status=1, env=defaults)["failed"] == 1
    assert (our_versions(table), our_versions(safe)) == ([], [1])


@pytest.mark.parametrize("mode", ["observe", "compact"])
def test_status_shows_the_hold(bucket, table, defaults, tmp_path, mode):
    spark_appends(table)
    state = ["--state", tmp_path]

    run("watch", bucket, "--once", "--min-files", 4, "--mode", mode, *state, status=None, env=defaults)

    (entry,) = report("status", *state, env=defaults)["tables"]
    assert entry["state"] == "held" and "Spark" in entry["reason"]
    assert our_versions(table) == []
    if mode == "compact":
        assert "held" in {job["outcome"] for job in report("history", *state, env=defaults)["jobs"]}


def test_the_function_counts_a_refusal_and_does_not_retry(lake, function):
    table = spark_appends(create(lake / "events"))
    compact = function("compact", writers="detect")

    compact.invoke(sqs_batch({"table": str(table)}))

    assert (compact.job_outcomes(), compact.metric("Refusals"), compact.sent["compact"]) == (["held"], 1, [])
    assert our_versions(table) == []


@pytest.mark.parametrize("way", ["flag", "property", "rule"])
def test_one_line_declares_the_writers_safe(bucket, defaults, tmp_path, way):
    properties = {"dredger.writers": "conditional"} if way == "property" else None
    table = spark_appends(create(bucket / "events", properties=properties))
    (rules := tmp_path / "rules.toml").write_text('[[rule]]\npath = "events"\nwriters = "conditional"\n')
    flags = {"flag": ["--writers", "conditional"], "property": [], "rule": ["--rules", rules]}[way]

    assert report("compact", table, *flags, env=defaults)["outcome"] == "committed"
    assert read_ids(table) == ids_of(range(7))


@pytest.mark.parametrize(("flags", "outcome"), [((), "held"), (ANY, "committed")], ids=["default", "any"])
def test_a_delete_survives_when_its_put_comes_long_after_its_check(s3, lake, flags, outcome):
    table, env = spark_appends(create(lake / "events")), s3.variables()
    found_free = table.versions()[-1] + 1

    first = report("compact", table, *flags, status=None, env=env)
    table.age(50 * 60)
    second = report("compact", table, "--all", *flags, status=1, env=env)
    report("vacuum", table, *NO_RETENTION, *flags, env=env)
    put_commit(table, found_free, [commit_info("DELETE", SPARK), remove("staged-0.parquet")])

    assert read_copy(table) == ids_of(range(1, 7))
    assert [first["outcome"], second["outcome"]] == [outcome, "held"]


@pytest.fixture
def raced(s3, lake):
    """A table of Spark's, whose log ends in a commit that we made a minute ago under `any`."""
    table = spark_appends(create(lake / "events"))
    report("compact", table, *ANY, env=s3.variables())
    table.age(A_WHILE)
    return table


@pytest.mark.parametrize("mode", [[], ["--lite"]], ids=["full", "lite"])
@pytest.mark.parametrize(("writers", "wait"), [("any", HOUR), ("detect", 2 * DAY)])
def test_vacuum_keeps_what_our_last_commit_replaced_until_it_is_safe(s3, raced, writers, wait, mode):
    command = ["vacuum", raced, *mode, *NO_RETENTION, "--writers", writers]

    raced.age(wait - 5 * A_WHILE)
    assert report(*command, env=s3.variables())["files_deleted"] == 0
    raced.age(5 * A_WHILE)
    assert report(*command, env=s3.variables())["files_deleted"] == 7


@pytest.mark.parametrize("release", [spark_appends, lambda table, _: table.age(HOUR)], ids=["a commit", "an hour"])
def test_under_any_compaction_goes_on_once_ours_is_safe(s3, raced, release):
    release(raced, 7)

    assert report("compact", raced, "--all", *ANY, env=s3.variables())["outcome"] == "committed"


def test_under_any_an_automatic_run_waits_without_failing(s3, lake, tmp_path):
    table = (lake / "events").upload(tables.partitioned(tmp_path, {"a": 4, "b": 4}))
    report("compact", table, "--where", "day=a", *ANY, env=s3.variables())
    table.age(A_WHILE)

    done = report("compact", table, "--auto", "--min-files", 4, *ANY, env=s3.variables())

    assert (done["outcome"], done["failures"], len(our_versions(table))) == ("held", [], 1)
