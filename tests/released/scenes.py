"""Have a release work on small tables, so that it leaves ledgers, records, jobs and tagged files behind."""

import time
from dataclasses import replace
from pathlib import Path

from released.cloud import AGE_SECONDS, LAYOUTS, TABLES, Cloud
from support import cli, log, tables
from support.cli import Json
from support.fake_lambda import commit_event
from support.memory_s3 import Reply, Request
from support.minio import commit_name


def write_tables(cloud: Cloud, scratch: Path) -> None:
    # The rules file lowers this table's min-files to 10.
    events = tables.partitioned(scratch / "events", {"2026-01-01": 10})
    no_day = tables.write_file(events, tables.events(1, first_id=5_000)[0])
    tables.commit(events, [{"add": {**no_day, "partitionValues": {"day": None}}}])
    tables.append(events, tables.events(1, first_id=6_000), {"day": "2026-01-01"})

    expired = tables.small_files(scratch / "expired", 5)
    tables.remove(expired, log.live_files(expired)[1:])
    (expired / "readme.txt").write_text("Not the table's.\n")

    damaged = tables.small_files(scratch / "damaged", 4)
    missing, removed, *_ = log.live_files(damaged)
    log.data_path(damaged, missing).unlink()
    tables.remove(damaged, [removed])

    tables.create(scratch / "refused", tables.EVENTS, features=["unknownFeature"])
    for name, properties in LAYOUTS.items():
        tables.small_files(scratch / name, 2, properties=properties)

    for table in scratch.iterdir():
        log.age(table, AGE_SECONDS)
        cloud.table(table.name).upload(table)
    (cloud.data / "unreadable").put(commit_name(0), b"not JSON\n")


def leave_jobs(cloud: Cloud) -> dict[str, Json]:
    """Returns the messages that were queued and have not run."""
    with cloud.function("compact") as compact:
        for name in LAYOUTS:
            compact.invoke({"table": f"{TABLES}/{name}"})
        compact.attempt({"table": f"{TABLES}/refused"})
    return {
        **_count_two_commits(cloud),
        "manual": _enqueue_by_hand(cloud),
        "vacuum": _interrupt_vacuum(cloud),
        "sweep": _interrupt_sweep(cloud),
    }


def _count_two_commits(cloud: Cloud) -> dict[str, Json]:
    """The first makes a job due. The second comes within the cooldown, and so asks for a wake-up."""
    table = cloud.table("events")
    last = table.versions()[-1]
    held_back = table.get(commit_name(last))
    table.delete([commit_name(last)])
    with cloud.function("count") as count:
        count.invoke(commit_event(table, last - 1))
        table.put(commit_name(last), held_back)
        count.invoke(commit_event(table, last))
        count.invoke(commit_event(cloud.table("sorted"), 2))
        (job,) = count.sent["compact"]
        (wake_up,) = count.sent["count"]
    return {"compact": job, "wake-up": wake_up}


def _enqueue_by_hand(cloud: Cloud) -> Json:
    flags = ["--enqueue", "--all", "--where", "day=2026-01-01", "--sort", "id"]
    cli.run("compact", f"{TABLES}/events", *flags, env=cloud.variables())
    return cloud.enqueued.pop()


def _interrupt_vacuum(cloud: Cloud) -> Json:
    table = cloud.table("expired")
    names = list(table.etags())
    live = log.of_kind(table.commit(1), "add")[0]["path"]
    removed = [name for name in names if name.startswith("part-") and name != live]
    page_size = names.index(removed[1]) + 1

    def list_half_slowly(request: Request) -> Reply | None:
        if request.operation != "ListObjects" or request.query["prefix"] != table.prefix:
            return None
        # Any longer, and the request would be sent again.
        time.sleep(4.4)
        return cloud.s3.serve(replace(request, target=request.target.replace("?", f"?max-keys={page_size}&", 1)))

    cloud.s3.intercept = list_half_slowly
    with cloud.function("vacuum") as vacuum:
        vacuum.timeout_seconds = 8
        vacuum.invoke({"table": str(table)})
        (job,) = vacuum.sent["vacuum"]
    cloud.s3.intercept = cloud.answer_other_services
    assert job["cursor"] == removed[1], job
    return job


def _interrupt_sweep(cloud: Cloud) -> Json:
    """A sweep visits eight tables at once. With more than that, and a slow queue, it stops part of the way."""
    extra_commits = [f"tables/early-{number}/{commit_name(0)}" for number in range(5)]
    for name in extra_commits:
        cloud.data.put(name, cloud.table("events").get(commit_name(0)))

    def answer_slowly() -> bool:
        if not sweep.sent["vacuum"]:
            time.sleep(4)
        return False

    with cloud.function("sweep") as sweep:
        sweep.timeout_seconds = 8
        sweep.is_sqs_down = answer_slowly
        sweep.invoke({"task": "vacuum"})
        (continuation,) = sweep.sent["sweep"]
    cloud.data.delete(extra_commits)
    return continuation
