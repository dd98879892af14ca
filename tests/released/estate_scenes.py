"""Have the release leave behind each of the formats that ac0bf92 did not have."""

from pathlib import Path

import pyarrow as pa

from released.cloud import AGE_SECONDS, ESTATE, Cloud, put_commit
from released.stored import edit_our_files, span_every_id
from support import cli, hadoop_table, log, tables
from support.cli import Json
from support.fake_lambda import commit_event
from support.fake_s3 import FakeFolder

MINUTE_MILLIS = 60_000


def play(cloud: Cloud, scratch: Path) -> dict[str, Json]:
    """Returns the messages that were queued and have not run."""
    _tag_files(cloud, scratch)
    _write_iceberg_tables(cloud, scratch)
    _digest_a_log(cloud, scratch)
    _overwrite_a_commit(cloud, scratch)
    _copy_a_commit(cloud, scratch)
    jobs = _fail_in_a_partition(cloud, scratch) | _merge_in_a_rhythm(cloud, scratch)
    _observe(cloud, scratch)
    return jobs | _sweep(cloud, scratch)


def _upload(cloud: Cloud, local: Path) -> FakeFolder:
    return (cloud.estate / local.name).upload(local)


def _compact(cloud: Cloud, table: object, *flags: object) -> None:
    assert cli.report("compact", table, *flags, env=cloud.variables())["outcome"] == "committed"


def _drop_inputs(cloud: Cloud, table: object, *flags: str) -> None:
    """It keeps the fixtures small."""
    cli.run("vacuum", table, *flags, *cli.NO_RETENTION, env=cloud.variables())


def _tag_files(cloud: Cloud, scratch: Path) -> None:
    merged = _upload(cloud, tables.small_files(scratch / "merged", 4))
    _compact(cloud, merged, "--max-files", 2)

    # Only a large table has more than the least target. This file is not small, so nothing opens it.
    local = tables.small_files(scratch / "growing", 2, properties={"dredger.targetSize": "auto"})
    huge = {**log.live_files(local)[0], "path": "part-huge.parquet", "size": 10**12}
    tables.commit(local, [{"add": huge}])
    growing = _upload(cloud, local)
    _compact(cloud, growing)

    properties = {"dredger.sort": "id", "dredger.targetSize": "4KiB", "dredger.smallSize": "1"}
    narrow = _upload(cloud, tables.small_files(scratch / "narrow", 2, rows=800, properties=properties))
    _compact(cloud, narrow)
    # Its twin's files all span every id, and say nothing of their width.
    twin = narrow.download(scratch / "overlapping")
    edit_our_files(twin, span_every_id)
    edit_our_files(twin, lambda file: file["tags"].pop("dredger.width"))
    (cloud.estate / twin.name / "_delta_log").upload(twin / "_delta_log")
    for table in (merged, growing, narrow):
        table.delete([name for name in table.etags() if name.startswith("part-")])


def _write_iceberg_tables(cloud: Cloud, scratch: Path) -> None:
    for name, files, flags in [("merged", 4, ["--max-files", "2"]), ("sorted", 2, ["--sort", "id"])]:
        table = cloud.estate / f"iceberg-{name}"
        writer = hadoop_table.create(scratch / f"written-{name}", tables.EVENTS)
        # It needs the libraries that `hadoop_table` has just made importable.
        from iceberg.relocate import relocate

        with writer.transaction() as transaction:
            for part in tables.events(files):
                transaction.append(part)
        table.upload(relocate(scratch / f"written-{name}", scratch / f"iceberg-{name}", str(table)))
        table.delete(["metadata/version-hint.text"])
        cloud.glue.register(name, str(table), f"{table}/metadata/v2.metadata.json")
        _compact(cloud, f"sales.{name}", "--catalog", "glue", *flags)
        _drop_inputs(cloud, f"sales.{name}", "--catalog", "glue")


def _digest_a_log(cloud: Cloud, scratch: Path) -> None:
    """Its commits stay within the retention, and so are read through a digest, however late the tests run."""
    properties = {"delta.deletedFileRetentionDuration": "interval 36500 days", "dredger.logUpkeep": "false"}
    local = tables.small_files(scratch / "digested", 2, properties={**properties, "fs.password": "hunter2"})
    tables.remove(local, log.live_files(local)[:1])
    for _ in range(8):
        tables.commit(local, [])
    with cloud.function("vacuum", **ESTATE) as vacuum:
        vacuum.invoke({"table": str(_upload(cloud, local))})
    assert (cloud.state / "log-cache").etags()


def _overwrite_a_commit(cloud: Cloud, scratch: Path) -> None:
    table = _upload(cloud, tables.small_files(scratch / "overwritten", 2))
    _compact(cloud, table)
    with cloud.function("count", **ESTATE) as count:
        count.invoke(commit_event(table, 2))
        put_commit(table, 2, [log.commit_info()])
        count.invoke(commit_event(table, 2))
    assert cloud.record(f"status/{table.prefix}overwrites.json")


def _copy_a_commit(cloud: Cloud, scratch: Path) -> None:
    local = tables.small_files(scratch / "copied", 2)
    version = tables.commit(local, [], engine="delta-rs:py-0.25.0")
    event = commit_event(_upload(cloud, local), version)
    event["detail"]["reason"] = "CopyObject"
    with cloud.function("count", **ESTATE) as count:
        count.invoke(event)


def _fail_in_a_partition(cloud: Cloud, scratch: Path) -> dict[str, Json]:
    local = tables.partitioned(scratch / "broken", {"1": 2}, {"dredger.minFiles": "2"})
    log.data_path(local, log.live_files(local)[0]).unlink()
    table = _upload(cloud, local)
    with cloud.function("count", **ESTATE) as count, cloud.function("compact", **ESTATE) as compact:
        count.invoke(commit_event(table, 1))
        (job,) = count.sent["compact"]
        compact.attempt(job)
    assert "partitions" in cloud.record(f"status/{table.prefix}refusal.json")["scope"]
    return {"failed": job}


def _merge_in_a_rhythm(cloud: Cloud, scratch: Path) -> dict[str, Json]:
    """A MERGE every ten minutes, of which the last has just deleted rows."""
    properties = {"dredger.minFiles": "2", "dredger.targetSize": "auto"}
    local = tables.small_files(scratch / "changing", 2, properties=properties, features=["deletionVectors"])
    file = log.live_files(local)[0]
    deleted = tables.delete_rows(local, file, range(10), storage="i")
    log.commit_path(local, 2).unlink()
    for minutes, actions in [(20, []), (10, []), (0, [tables.removal(file), {"add": deleted}])]:
        timestamp = log.now_millis() - minutes * MINUTE_MILLIS
        info = log.commit_info("MERGE", timestamp=timestamp, operationMetrics={"executionTimeMs": "1000"})
        version = log.append_commit(local, [info, *actions])
    table = _upload(cloud, local)
    for age, commit in enumerate(reversed((table / "_delta_log").objects().values())):
        commit.modified -= age * 600
    with cloud.function("count", **ESTATE) as count:
        count.invoke(commit_event(table, version))
        (job,) = count.sent["compact"]
    assert job["commit_by"]
    return {"in-a-gap": job}


def _observe(cloud: Cloud, scratch: Path) -> None:
    table = _upload(cloud, tables.small_files(scratch / "observed", 2, properties={"dredger.minFiles": "2"}))
    observing = {**ESTATE, "DREDGER_MODE": "observe"}
    with cloud.function("count", **observing) as count, cloud.function("compact", **observing) as compact:
        count.invoke(commit_event(table, 1))
        compact.deliver(*count.sent["compact"])


def _sweep(cloud: Cloud, scratch: Path) -> dict[str, Json]:
    """It lists the catalog, counts every table and finds a large folder that holds none."""
    tables.create(scratch / "refused", tables.EVENTS, features=["unknownFeature"])
    fabric = tables.create(scratch / "fabric", tables.EVENTS)
    tables.commit(fabric, [{"add": {**tables.write_file(fabric, *tables.events(1)), "tags": {"VORDER": "true"}}}])
    for name in ("refused", "fabric"):
        _upload(cloud, scratch / name)
    orders = tables.small_files(scratch / "orders", 2)
    log.age(orders, AGE_SECONDS)
    (cloud.second / "orders").upload(orders)
    clutter = [f"logs/{number}/today/log.txt" for number in range(20)]
    cloud.estate.put_all((name, b"", 0) for name in clutter)

    # A sweep in another mode would count this one afresh.
    observed = "ledgers/estate/observed/ledger.json"
    ledger = cloud.state.get(observed)
    with cloud.function("sweep", **ESTATE) as sweep:
        sweep.invoke({"task": "compact"})
        (second_root,) = sweep.sent["sweep"]
        sweep.deliver(second_root)
    cloud.state.put(observed, ledger)
    cloud.estate.delete(clutter)
    assert "estate/logs/" in cloud.record("sweep/barren.json")["folders"]
    return {"second-root": second_root}


def watch(cloud: Cloud, state: Path) -> None:
    """Leaves a `--state` folder that is paused, with a manual job in its inbox."""
    env, table = cloud.variables(), cloud.second / "orders"
    flags = ["--mode", "compact-and-vacuum", "--catalog", "glue", "--min-files", 7, "--cold-after", "36500d"]
    cli.run("watch", cloud.second, "--once", "--state", state, *flags, env=env)
    cli.run("pause", "--state", state, env=env)
    cli.run("compact", table, "--enqueue", "--state", state, env=env)


def large_outputs(local: Path) -> dict[str, bytes]:
    """A table of two outputs that are large enough to be joined. They hold little, so they pack well."""
    schema = pa.schema([("text", pa.string())])
    tables.create(local, schema, properties={"dredger.compression": "none"})
    for output in range(2):
        texts = [f"{output}{row:03}".ljust(16_384) for row in range(520)]
        parts = [pa.table([half], schema) for half in (texts[:260], texts[260:])]
        inputs = tables.append(local, parts, compression="none", use_dictionary=False, write_statistics=False)
        cli.run("compact", local, "--small-size", "6MiB")
        for file in inputs:
            log.data_path(local, file).unlink()
    assert len(log.our_files(local)) == 2
    return {name: (local / name).read_bytes() for name in log.contents(local)}
