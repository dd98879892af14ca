"""Backlogs far too large to run here, by simulation; and that simulation against a real fan-out on MiniStack."""

import json
import os
import time
import uuid
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench import big_log
from bench.harness import Bench, dredger
from bench.results import MIB, Row, Table, below, seconds, within_memory
from bench.scale import expect
from bench.tables import cached, source
from support.fake_lambda import start_function
from support.minio import Minio, start_minio
from support.ministack import MiniStack, start_ministack
from support.paths import binary
from support.stack import Stack
from support.stack_template import package_template, template_with_binaries

FUNCTION_MIB = 768
TIB = 1 << 40
# Its size, that of each file, and any flags.
BACKLOGS = [(2, 8, []), (2, 1, []), (2, 8, ["--sort", "id"]), (100, 32, [])]
# A function of this size has two cores, as one on MiniStack does here.
TWO_CORES_MIB = 3538
REAL_FLAGS = ["--target-size", "4MiB", "--workers", "16"]


def _write_log(folder: Path, files: int, file_bytes: int) -> None:
    """One partition, of which only the checkpoint is real."""
    log = folder / "_delta_log"
    log.mkdir(parents=True)
    kind = big_log.CHECKPOINT_SCHEMA.field("add").type
    like = pa.array([{**big_log.add(0, 0)["add"], "size": file_bytes}], kind)
    fields = {field.name: like.field(field.name).take(np.zeros(files, "int64")) for field in kind}
    ids = pa.array(str(uuid.UUID(int=number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128)) for number in range(files))
    fields["path"] = pc.binary_join_element_wise("shard=0/part-00000-", ids, "-c000.snappy.parquet", "")
    adds = {field.name: pa.nulls(files, field.type) for field in big_log.CHECKPOINT_SCHEMA}
    adds["add"] = pa.StructArray.from_arrays(fields.values(), fields=list(kind))
    parts = [pa.Table.from_pylist(big_log.creation(), big_log.CHECKPOINT_SCHEMA), pa.table(adds)]
    pq.write_table(pa.concat_tables(parts), log / f"{1:020}.checkpoint.parquet")
    (log / f"{1:020}.json").write_bytes(big_log.commit_bytes([]))
    (log / "_last_checkpoint").write_text(json.dumps({"version": 1, "size": files + 2}))


def _span(duration: float) -> str:
    return f"{duration / 3600:,.1f} h" if duration > 7200 else f"{duration / 60:.1f} min"


def _plan_in_a_function(server: Minio, log: Path, flags: list[str]) -> tuple[int, float]:
    """The peak bytes and the seconds of the real function, up to its messages to the workers."""
    data, state = server.new_bucket(), server.new_bucket()
    (data / "big").upload(log)
    variables = {**server.variables(server.url), "DREDGER_BUCKET": data.bucket, "DREDGER_STATE_BUCKET": state.bucket}
    settings = {"writers": "conditional", **({"sort": flags[1]} if flags else {})}
    with start_function(
        "compact", {**variables, "DREDGER_MAX_CONCURRENCY": "1000"}, FUNCTION_MIB, "release"
    ) as function:
        started = time.perf_counter()
        reply = function.invoke({"table": f"s3://{data.bucket}/big", "workers": 1000, "settings": settings})
        expect("the workers", reply.get("workers"), 1000)
        return function.peak_bytes(), time.perf_counter() - started


def _simulated_row(server: Minio, tebibytes: int, file_mib: int, flags: list[str]) -> Row:
    files = tebibytes * TIB // (file_mib * MIB)
    log = cached(f"backlog-{files}-{file_mib}", partial(_write_log, files=files, file_bytes=file_mib * MIB))
    dry_run = ["compact", log, "--dry-run", "--memory", f"{FUNCTION_MIB}MiB", *flags]
    alone, shared = dredger(*dry_run), dredger(*dry_run, "--workers", 1000)
    peak_bytes, planning = _plan_in_a_function(server, log, flags)
    minutes = shared["estimate"]["stack_seconds"] / 60
    has_target = (tebibytes, file_mib, flags) == BACKLOGS[0]
    return {
        "One partition": f"{tebibytes} TiB in files of {file_mib} MiB{', sorted' if flags else ''}",
        "One worker, simulated": _span(alone["estimate"]["stack_seconds"]),
        "1,000 workers, simulated": below(minutes, 10, "{:.1f} min") if has_target else _span(60 * minutes),
        "Their cost, simulated": f"${shared['estimated_usd']:,.2f}",
        "Planning's memory, measured": within_memory(peak_bytes, FUNCTION_MIB),
        "Planning's time, measured": seconds(planning),
    }


def _real_row(server: MiniStack, stack: Stack, name: str, flags: list[str]) -> Row:
    table, key = source(name), f"tables/{name}{len(flags)}"
    for path in filter(Path.is_file, table.rglob("*")):
        server.s3.put_object(Bucket=stack.bucket, Key=f"{key}/{path.relative_to(table)}", Body=path.read_bytes())
    plan = dredger("compact", table, "--dry-run", "--memory", f"{TWO_CORES_MIB}MiB", *REAL_FLAGS, *flags)
    started = time.perf_counter()
    (job,) = stack.dredger("compact", f"s3://{stack.bucket}/{key}", "--enqueue", "--wait", *REAL_FLAGS, *flags)["jobs"]
    elapsed = time.perf_counter() - started
    expect("the job's outcome", job["outcome"], "committed")
    return {
        "On MiniStack": " ".join([name, *flags[:1]]),
        "Workers": f"{plan['estimate']['workers']} / {job['workers']}",
        "Functions' seconds": f"{plan['estimate']['function_seconds']:.0f} / {job['seconds']:.0f}",
        "Cost, in cents": f"{100 * plan['estimated_usd']:.2f} / {100 * job['usd']:.2f}",
        "Start to end, one at a time": f"{elapsed:.0f} s",
    }


def _real_rows(scratch: Path) -> Table:
    scratch.mkdir(exist_ok=True)
    release = {"DREDGER_BIN_DIR": str(binary(profile="release").parent)}
    with patch.dict(os.environ, release), start_ministack(scratch) as server:
        template = package_template(server, template_with_binaries(scratch))
        server.s3.create_bucket(Bucket="lake")
        sizes = {"CompactMemoryMB": TWO_CORES_MIB, "MaxConcurrency": 16, "DefaultWriters": "conditional"}
        stack = Stack.create(server, "bench", template, {"DataBucket": "lake", "Mode": "compact", **sizes})
        cases = [("stream", []), ("payload", []), ("stream", ["--sort", "l_partkey"])]
        return [_real_row(server, stack, name, flags) for name, flags in cases]


def fan_out(bench: Bench) -> list[Table]:
    with start_minio() as server:
        simulated = [_simulated_row(server, *backlog) for backlog in BACKLOGS]
    return [simulated, _real_rows(bench.scratch / "ministack")]
