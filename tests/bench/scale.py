"""Memory and requests on a million files and a thousand tables, on a tenth of each, and on the hardest logs."""

import json
import time
from collections import Counter
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from bench import big_log, upkeep
from bench.harness import Bench, dredger
from bench.local import MEMORY_MIB
from bench.results import Row, Table, against, at_most, mebibytes, seconds, within_memory
from bench.tables import cached
from support.cli import Json
from support.fake_lambda import commit_event, start_function
from support.minio import Minio, Prefix, commit_name, start_minio
from support.proxy import Proxy, proxy_to

PARTITIONS = 1_000, 10_000
TABLE_COUNTS = 100, 1_000
LEDGER = "ledgers/big/ledger.json"
LOG_FORMS = {"checkpoint": "a checkpoint", "commits": "100 commits"}


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise RuntimeError(f"{what}: expected {wanted}, found {found}")


def _stack(server: Minio, proxy: Proxy) -> tuple[Prefix, Prefix, dict[str, str]]:
    data, state = server.new_bucket(), server.new_bucket()
    return (
        data,
        state,
        {**server.variables(proxy.url), "DREDGER_BUCKET": data.bucket, "DREDGER_STATE_BUCKET": state.bucket},
    )


def _deliver(name: str, variables: dict[str, str], proxy: Proxy, message: Json) -> Json:
    """To a cold function, which can have nothing cached."""
    with start_function(name, variables, MEMORY_MIB, "release") as function:
        proxy.requests.clear()
        started = time.perf_counter()
        function.deliver(message)
        usage = {"seconds": time.perf_counter() - started, "peak_bytes": function.peak_bytes()}
        effects = {"jobs": function.sent["compact"], "outcomes": function.job_outcomes()}
        return {**usage, **effects, "requests": list(proxy.requests)}


def _on_s3(server: Minio, proxy: Proxy, log: Path, partitions: int) -> dict[str, Json]:
    data, state, variables = _stack(server, proxy)
    table, last = (data / "big").upload(log), big_log.FILES_PER_PARTITION - 1

    rebuild = _deliver("count", variables, proxy, commit_event(table, last))
    expect("partitions in the ledger", len(json.loads(state.get(LEDGER))["partitions"]), partitions)

    table.put(commit_name(last + 1), big_log.commit_bytes([big_log.add(0, 1000)]))
    count = _deliver("count", variables, proxy, commit_event(table, last + 1))
    expect("the ledger's version", json.loads(state.get(LEDGER))["commit"], last + 1)

    job = {**rebuild["jobs"][0], "started": f"{datetime.now(UTC):%FT%TZ}"}
    plan = _deliver("compact", {**variables, "DREDGER_MODE": "observe"}, proxy, job)
    expect("the job's outcome", plan["outcomes"], ["dry-run"])
    return {"Rebuild the ledger": rebuild, "Plan a job": plan, "count": count}


def _on_disk(data: Path, log: Path, partitions: int) -> dict[str, Json]:
    link = data / "_delta_log"
    link.unlink(missing_ok=True)
    link.symlink_to(log / "_delta_log")
    plan = dredger("compact", data, "--dry-run", "--memory", f"{MEMORY_MIB}MiB")
    expect("files planned", plan["files_removed"], partitions * big_log.FILES_PER_PARTITION)
    vacuum = dredger("vacuum", data, "--dry-run")
    expect("dead files found", vacuum["files_deleted"], partitions * big_log.DEAD_FILES_PER_PARTITION)
    return {"Plan every partition": plan, "Vacuum dry run": vacuum}


def _snapshot_reads(count: Json) -> int:
    """A snapshot needs the checkpoint or the first commit."""
    return sum(".checkpoint." in r.key or r.key.endswith(commit_name(0)) for r in count["requests"])


def _big_table_rows(server: Minio, proxy: Proxy, form: str, size: float) -> tuple[Table, Row]:
    counts = [round(partitions * size) for partitions in PARTITIONS]
    few_files, many_files = (f"{partitions * big_log.FILES_PER_PARTITION:,} files" for partitions in counts)
    sizes = []
    for partitions in counts:
        folder = cached(f"log-{partitions}", partial(big_log.write, partitions=partitions))
        on_s3 = _on_s3(server, proxy, folder / form, partitions)
        sizes.append({**on_s3, **_on_disk(folder / "data", folder / form, partitions)})
    tenth, full = sizes
    few, many = tenth.pop("count"), full.pop("count")
    memory = [
        {
            "Task": task,
            "Log": LOG_FORMS[form],
            few_files: f"{mebibytes(tenth[task]['peak_bytes'])}, {seconds(tenth[task]['seconds'])}",
            f"{many_files}: memory": within_memory(full[task]["peak_bytes"], MEMORY_MIB),
            "Time": seconds(full[task]["seconds"]),
            "Growth in time": f"{full[task]['seconds'] / tenth[task]['seconds']:.1f}",
        }
        for task in full
    ]
    counting = {
        "Counting one commit, after": LOG_FORMS[form],
        f"Requests, {few_files}": str(len(few["requests"])),
        f"Requests, {many_files}": at_most(len(many["requests"]), len(few["requests"]), "{}"),
        "Snapshot loads": against(str(loads := _snapshot_reads(few) + _snapshot_reads(many)), "none", not loads),
        "Time": seconds(many["seconds"]),
    }
    return memory, counting


def _sweep(variables: dict[str, str]) -> None:
    with start_function("sweep", variables, MEMORY_MIB, "release") as function:
        function.invoke({"task": "compact"})
        while function.sent["sweep"]:
            function.deliver(function.sent["sweep"].pop())


def _sweep_row(server: Minio, proxy: Proxy, tables: int) -> Row:
    data, state, variables = _stack(server, proxy)
    commit = big_log.commit_bytes([*big_log.creation(), big_log.add(0, 0)])
    files = {commit_name(0): commit, big_log.file_name(0, 0): b""}
    names = (f"team-{number // 100}/table-{number}" for number in range(tables))
    data.put_all((f"{table}/{name}", body, big_log.WRITTEN_SECONDS) for table in names for name, body in files.items())
    _sweep(variables)
    expect("ledgers", len((state / "ledgers").etags()), tables)

    proxy.requests.clear()
    started = time.perf_counter()
    _sweep(variables)
    kinds = Counter(request.operation for request in proxy.requests)
    return {
        "Unchanged tables swept": f"{tables:,}",
        "Requests per table": at_most(kinds.total() / tables, 5),
        "Of which": ", ".join(f"{number:,} {kind}" for kind, number in kinds.most_common()),
        "Time": seconds(time.perf_counter() - started),
    }


def scale(bench: Bench) -> list[Table]:
    with start_minio() as server, proxy_to(server.port) as proxy:
        by_form = [_big_table_rows(server, proxy, form, bench.size) for form in big_log.FORMS]
        sweeps = [_sweep_row(server, proxy, tables) for tables in TABLE_COUNTS]
    memory, counting = zip(*by_form, strict=True)
    checkpoint = [upkeep.checkpoint_row(bench.size)]
    long_logs = [upkeep.long_log_row(bench.size, has_checkpoint) for has_checkpoint in (True, False)]
    return [[row for rows in memory for row in rows], list(counting), sweeps, checkpoint, long_logs]
