"""Calls that a program might make, and what comes back. The capture and the tests make the same ones."""

import json
import signal
import subprocess
import time

from released.cloud import DATA_BUCKET, FIXTURES, LATEST, STATE_BUCKET, TABLES, Cloud, released_cloud
from released.fields import fields
from support import cli
from support.cli import Json
from support.fake_lambda import sqs_batch
from support.memory_s3 import Reply, Request, xml
from support.net import wait_until

RULES = FIXTURES / LATEST / "buckets" / STATE_BUCKET / "rules.toml"
# In a line, RULES stands for that file.
COMMAND_LINES = {
    "compact": f"compact {TABLES}/events --where day=2026-01-01 --memory 1GiB --time-limit 5m",
    "compact-auto": f"compact {TABLES}/events --auto",
    "compact-dry-run": f"compact {TABLES}/events --all --dry-run",
    "compact-damaged": f"compact {TABLES}/damaged",
    "compact-refused": f"compact {TABLES}/refused",
    "compact-no-table": f"compact {TABLES}/absent",
    "compact-enqueue": f"compact {TABLES}/events --enqueue --stack lake",
    "compact-recursive": f"compact {TABLES} --recursive --rules RULES",
    "compact-condition": f"compact {TABLES}/events --where day>=2026-01-01",
    "compact-sorted-dry-run": f"compact {TABLES}/events --sort id --dry-run",
    "compact-iceberg": "compact sales.merged --catalog glue",
    "optimize": f"optimize {TABLES}/events",
    "vacuum": f"vacuum {TABLES}/expired",
    "vacuum-dry-run": f"vacuum {TABLES}/expired --lite --dry-run",
    "vacuum-resumed": f"vacuum {TABLES}/expired --resume-from part-",
    "vacuum-out-of-time": f"vacuum {TABLES}/expired --time-limit 0s",
    "vacuum-undeletable": f"vacuum {TABLES}/damaged",
    "vacuum-short-retention": f"vacuum {TABLES}/expired --retain 1h",
    "vacuum-enqueue": f"vacuum {TABLES}/expired --enqueue",
    "vacuum-list": f"vacuum {TABLES}/expired --list --dry-run",
    "vacuum-iceberg": "vacuum sales.merged --catalog glue --dry-run",
    "undelete": f"undelete {TABLES}/expired --since 2d --dry-run",
    "maintain": f"maintain {TABLES}/events",
    "maintain-dry-run": f"maintain {TABLES}/events --dry-run",
    "maintain-damaged": f"maintain {TABLES}/damaged",
    "maintain-enqueue": f"maintain {TABLES}/events --enqueue",
    "maintain-iceberg": "maintain sales --recursive --catalog glue",
    "doctor": f"doctor {TABLES}/events --min-files 5",
    "doctor-refused": f"doctor {TABLES}/refused",
    "doctor-many": f"doctor {TABLES}",
    "doctor-many-one-unreadable": f"doctor s3://{DATA_BUCKET}",
    "doctor-ordered": f"doctor {TABLES}/sorted --stack lake",
    "doctor-iceberg": "doctor sales.sorted --catalog glue",
    "status": "status",
    "history": "history --since 2020-01-01",
    "rules": "rules",
    "rules-show": "rules show",
    "rules-check": "rules check RULES",
    "rules-check-root": f"rules check RULES --root {TABLES}",
    "rules-put": "rules put RULES",
    "pause": "pause",
    "resume": "resume",
    "watch-once": f"watch {TABLES}/events --once",
    "watch": f"watch {TABLES}/events --interval 1s --mode observe",
    "connect": f"connect {DATA_BUCKET}",
    "connect-dry-run": f"connect {DATA_BUCKET} --dry-run",
    "demo": "demo",
    "completions": "completions bash",
    "usage-unknown-command": "dredge",
    "usage-unknown-flag": f"compact {TABLES}/events --unknown",
    "usage-no-table": "vacuum",
    "usage-bad-setting": f"compact {TABLES}/events --target-size large",
    "usage-conflicting-flags": f"compact {TABLES}/events --auto --all",
}

# Events beside the release's samples. Like theirs, each name starts with the function's.
FAILING_EVENTS = {
    "compact-damaged": {"table": f"{TABLES}/damaged"},
    "compact-refused": {"table": f"{TABLES}/refused"},
    "compact-no-table": {"table": f"{TABLES}/absent"},
    "compact-outside-prefix": {"table": f"s3://{DATA_BUCKET}/unreadable"},
    "compact-sqs-malformed": sqs_batch({"tabel": "events"}),
    "count-malformed": {"unknown": True},
    "count-sqs-malformed": sqs_batch({"unknown": True}),
    "sweep-malformed": {"task": "unknown"},
    "vacuum-undeletable": {"table": f"{TABLES}/damaged"},
}


def all_events() -> dict[str, Json]:
    paths = sorted((FIXTURES / LATEST / "interface" / "events").iterdir())
    samples = {path.stem: json.loads(path.read_text()) for path in paths}
    return {**samples, **FAILING_EVENTS}


def run_command(name: str) -> Json:
    arguments = [str(RULES) if word == "RULES" else word for word in [*COMMAND_LINES[name].split(), "--json"]]
    with released_cloud() as cloud:
        _forbid_deletes(cloud)
        if name == "undelete":
            cloud.s3.intercept = _answer_with_versions
        if name == "vacuum-out-of-time":
            # Or else the table is sometimes read before the timer fires.
            cloud.s3.intercept = lambda _: time.sleep(0.1)
        if name == "watch":
            status, output = _run_until_stopped(cloud, arguments)
        else:
            done = cli.run(*arguments, status=None, env=cloud.variables())
            status, output = done.returncode, done.stdout
    report = json.loads(output)
    codes = [finding["code"] for finding in report.get("findings", [])]
    return {"exit": status, "outcome": report.get("outcome"), "finding_codes": codes, "fields": fields(report)}


def _answer_with_versions(request: Request) -> Reply | None:
    """As a versioned bucket does from which one file has just been deleted."""
    if "versioning" in request.query:
        return xml("VersioningConfiguration", "<Status>Enabled</Status>")
    if "versions" not in request.query:
        return None
    now = time.strftime("%FT%TZ", time.gmtime())
    file = f"<Key>{request.query['prefix']}part-0.parquet</Key><LastModified>{now}</LastModified>"
    marker = f"<DeleteMarker>{file}<VersionId>2</VersionId><IsLatest>true</IsLatest></DeleteMarker>"
    data = f"<Version>{file}<VersionId>1</VersionId><IsLatest>false</IsLatest><Size>9</Size></Version>"
    return xml("ListVersionsResult", f"<IsTruncated>false</IsTruncated>{marker}{data}")


def _run_until_stopped(cloud: Cloud, arguments: list[str]) -> tuple[int, str]:
    env = cli.environment(cloud.variables())
    with subprocess.Popen(cli.command(*arguments), env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: cloud.s3.requests or process.poll() is not None, "the first request")
            process.send_signal(signal.SIGTERM)
            output, _ = process.communicate(timeout=60)
        finally:
            process.kill()
    return process.returncode, output


def send_event(name: str, event: Json) -> Json:
    function_name = name.partition("-")[0]
    with released_cloud() as cloud, cloud.function(function_name) as function:
        _forbid_deletes(cloud)
        ending, reply = function.attempt(event)
        assert ending != "exit", function.output.read_text()
        # An event that is dropped gets the same reply as one that is understood.
        reads_tables = any(request.bucket == DATA_BUCKET for request in cloud.s3.requests)
        return {
            "ending": ending,
            "outcome": reply.get("outcome"),
            "error_type": reply.get("errorType"),
            "failed_messages": reply.get("batchItemFailures"),
            "job_outcomes": function.job_outcomes(),
            "reads_tables": reads_tables,
            "fields": fields(reply),
        }


def _forbid_deletes(cloud: Cloud) -> None:
    """In the damaged table only, so that a vacuum has failures to report."""
    table = cloud.table("damaged")
    for name in table.etags():
        cloud.s3.delete_errors[table.prefix + name] = ["AccessDenied"] * 10
