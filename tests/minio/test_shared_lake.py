"""Clones, rules and secrets in a bucket, on the command line and in the functions."""

import pyarrow as pa
import pytest

from minio.tables import append_empty_commits, create, our_versions, put_commit
from support import log, tables
from support.cli import report
from support.fake_lambda import commit_event, sqs_batch
from support.log import DAY, commit_info, of_kind
from support.memory_s3 import error

SECRET = "dummy-secret-0123456789"


def data_files(table):
    return {name for name in table.etags() if name.endswith(".parquet") and "/" not in name}


def lend_and_drop(source, clone, scratch, scheme="s3"):
    borrowed = tables.lend_and_drop(scratch / "source", scratch / "clone", str(source).replace("s3", scheme, 1))
    source.upload(scratch / "source")
    clone.upload(scratch / "clone")
    return borrowed


@pytest.mark.parametrize("scheme", ["s3", "s3a"])
def test_a_recursive_vacuum_keeps_a_clones_files(bucket, defaults, tmp_path, scheme):
    borrowed = lend_and_drop(bucket / "source", bucket / "clone", tmp_path, scheme)

    report("vacuum", bucket, "--recursive", env=defaults)

    assert data_files(bucket / "source") == borrowed


def test_a_root_may_be_another_bucket(server, bucket, defaults, tmp_path):
    other = server.new_bucket()
    borrowed = lend_and_drop(bucket / "source", other / "clone", tmp_path)

    report("vacuum", bucket / "source", "--root", other, env=defaults)

    assert data_files(bucket / "source") == borrowed


def test_a_mistyped_root_stops_the_vacuum(bucket, defaults, tmp_path):
    lend_and_drop(bucket / "source", bucket / "dev/clone", tmp_path)

    assert "dve" in report("vacuum", bucket / "source", "--root", bucket / "dve", status=1, env=defaults)["error"]
    assert len(data_files(bucket / "source")) == 3


def test_a_table_that_cannot_be_read_holds_the_deleting_until_it_is_excluded(s3, lake, tmp_path):
    lend_and_drop(lake / "source", lake / "clone", tmp_path)
    s3.intercept = lambda request: error(403, "AccessDenied") if request.key.startswith("clone/") else None
    (rules := tmp_path / "rules.toml").write_text('[[rule]]\npath = "clone"\nexclude = true\n')
    command = ["vacuum", lake / "source", "--root", lake]

    assert "s3://lake/clone" in report(*command, status=1, env=s3.variables())["error"]
    assert len(data_files(lake / "source")) == 3

    assert report(*command, "--rules", rules, env=s3.variables())["files_deleted"] == 3


@pytest.mark.parametrize("is_swept", [True, False], ids=["nightly", "before any sweep"])
def test_the_vacuum_function_keeps_a_clones_files(lake, state, function, tmp_path, is_swept):
    borrowed = lend_and_drop(lake / "source", lake / "clone", tmp_path)
    sweep, vacuum = (function(name, mode="compact-and-vacuum") for name in ("sweep", "vacuum"))
    jobs = [{"table": str(lake / "source")}]
    if is_swept:
        sweep.invoke({"task": "vacuum"})
        jobs = sweep.sent["vacuum"]

    for job in jobs:
        vacuum.deliver(job)

    assert data_files(lake / "source") == borrowed
    assert (state / "references").etags()


@pytest.mark.parametrize("path", ["tables/dbo/finance", "dbo/finance"], ids=["from the bucket", "from the prefix"])
def test_a_longer_retention_is_read_from_the_bucket_and_from_the_named_prefix(bucket, defaults, tmp_path, path):
    local = tables.small_files(tmp_path / "finance")
    tables.remove(local, log.live_files(local))
    log.age(local, 10 * DAY)
    table = (bucket / "tables/dbo/finance").upload(local)
    (rules := tmp_path / "rules.toml").write_text(f'[[rule]]\npath = "{path}"\nretain = "30d"\n')

    report("vacuum", bucket / "tables", "--recursive", "--rules", rules, env=defaults)

    assert len(data_files(table)) == 4


def test_the_nightly_sweep_reports_a_rule_that_matches_nothing(lake, state, function):
    create(lake / "orders")
    state.put("rules.toml", b'[[rule]]\npath = "ordres"\nexclude = true\n')
    sweep = function("sweep")

    sweep.invoke({"task": "vacuum"})

    assert "ordres" in str(sweep.log())


def test_a_cold_function_does_no_work_once_the_rules_have_been_deleted(lake, state, function):
    table = create(lake / "held")
    job = sqs_batch({"version": 1, "table": str(table), "task": "compact", "reason": "threshold"})
    state.put("rules.toml", b'[[rule]]\npath = "held"\nexclude = true\n')
    function("compact", min_files=4).attempt(job)
    state.delete(["rules.toml"])
    compact = function("compact", min_files=4)

    compact.attempt(job)

    assert our_versions(table) == []
    assert "rules put" in str(compact.log())


def test_a_secret_among_the_properties_reaches_no_ledger_digest_or_log(lake, state, function):
    properties = {"fs.s3a.secret.key": SECRET}
    table = create(lake / "events", properties=properties)
    (metadata,) = of_kind(table.commit(0), "metaData")
    info = commit_info("SET TBLPROPERTIES", operationParameters={"properties": str(properties)})
    put_commit(table, 1, [info, {"metaData": metadata}])
    append_empty_commits(table, 110)
    count, vacuum = function("count"), function("vacuum", mode="observe")

    count.invoke(commit_event(table, 111))
    vacuum.deliver({"version": 1, "table": str(table), "task": "vacuum", "reason": "schedule"})

    stored = {name: state.get(name) for name in state.etags()}
    digests = [name for name in stored if name.startswith("log-cache/")]
    assert digests and (state / "ledgers").etags()
    for name in digests:
        stored[name] = pa.CompressedInputStream(pa.BufferReader(stored[name]), "zstd").read()
    assert [name for name, contents in stored.items() if SECRET.encode() in contents] == []
    assert SECRET not in str([count.log(), vacuum.log()])
