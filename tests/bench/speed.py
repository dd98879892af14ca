"""Dredger beside the fastest engines that can do the same rewrite, and where its own time goes."""

import re
import subprocess
from collections import Counter
from typing import NamedTuple

from bench.harness import HERE, Bench, Runs, delta_rs, dredger, measure
from bench.results import Row, Table, at_least, at_most, megabytes, seconds
from bench.tables import fresh_copy, source, warm
from support.cli import Json, environment
from support.paths import binary
from support.tools import tool_venv

PEERS = "Polars", "DuckDB", "delta-rs"
# A peer that writes more than this many times Dredger's bytes has not done the same work.
MOST_BYTES = 1.25
CODEC_SYMBOLS = re.compile(
    r"ZSTD_|HUF_|FSE_|HIST_|BIT_|^0x|snap::|deflate_|^decompress_fastloop|^build_decode_table|^crc32_|lz4_flex"
)


class Case(NamedTuple):
    table: str
    # The least lead over the best peer.
    floor: float
    sort: str = ""
    zorder: str = ""
    # Whether it takes a reader of the log, and not only of the files.
    needs_the_log: bool = False

    @property
    def flags(self) -> list[str]:
        return ["--sort", self.sort] if self.sort else ["--zorder", self.zorder] if self.zorder else []

    @property
    def peers(self) -> tuple[str, ...]:
        if self.zorder or self.needs_the_log:
            return ("delta-rs",)
        return ("Polars", "DuckDB") if self.sort else PEERS


CASES = {
    "trickle": Case("trickle", 2.5),
    "wide": Case("wide", 2),
    "stream": Case("stream", 1.5),
    "batch": Case("batch", 1.5),
    "payload": Case("payload", 1.15),
    "nested": Case("nested", 4),
    "zstd": Case("zstd", 2),
    "gzip": Case("gzip", 1.2),
    "v2-pages": Case("v2-pages", 2),
    "embeddings": Case("embeddings", 2),
    "deleted": Case("deleted", 2.5, needs_the_log=True),
    "partitions": Case("partitions", 8, needs_the_log=True),
    "sort-stream": Case("stream", 1.5, sort="l_partkey"),
    "sort-trickle": Case("trickle", 1.3, sort="page,ts"),
    "sort-wide": Case("wide", 1.3, sort="c4"),
    "sort-payload": Case("payload", 1, sort="partition"),
    "zorder-stream": Case("stream", 3, zorder="l_partkey,l_shipdate"),
}


def _run(bench: Bench, who: str, case: Case) -> Json:
    table = fresh_copy(warm(source(case.table)), bench.scratch / f"race-{who}")
    if who == "Dredger":
        return dredger("compact", table, *case.flags)
    if who == "delta-rs":
        return delta_rs(table, zorder=case.zorder or None)
    return measure([tool_venv("peers") / "python", "-P", HERE / "engines.py", who, table, table / "out", case.sort])[0]


def _speed_row(bench: Bench, name: str) -> Row:
    case = CASES[name]
    racers = "Dredger", *case.peers
    # They take turns, so that drift affects all alike.
    turns = [{who: _run(bench, who, case) for who in racers} for _ in range(bench.repeats)]
    runs = {who: Runs([turn[who] for turn in turns], bench.scratch / f"race-{who}") for who in racers}
    ours = runs.pop("Dredger")
    ours.check_compacted(case.table)
    alike = [theirs for theirs in runs.values() if theirs.bytes_added <= MOST_BYTES * ours.bytes_added]
    best = min(alike or runs.values(), key=lambda theirs: theirs.seconds)
    return {
        "Case": name,
        "Dredger": seconds(ours.seconds),
        **{who: seconds(runs[who].seconds) if who in runs else "" for who in PEERS},
        "Lead": at_least(best.seconds / ours.seconds, case.floor),
        "Dredger wrote": megabytes(ours.bytes_added),
        "Of the best peer's bytes": at_most(ours.bytes_added / best.bytes_added, 1.05),
    }


def speed(bench: Bench) -> list[Table]:
    return [[_speed_row(bench, name) for name in bench.chosen(CASES)]]


def _profile_row(bench: Bench, name: str) -> Row:
    case, profile = CASES[name], bench.scratch / "perf.data"
    table = fresh_copy(warm(source(case.table)), bench.scratch / "profiled")
    record = ["perf", "record", "--quiet", "--freq=10000", f"--output={profile}"]
    compact = [str(binary(profile="release")), "compact", str(table), *case.flags]
    subprocess.run([*record, *compact], env=environment(None), check=True, capture_output=True)
    report = ["perf", "report", f"--input={profile}", "--stdio", "--sort=symbol", "--show-nr-samples"]
    lines = re.findall(r"% +(\d+) +\[(.)\] (.*)", subprocess.check_output(report, text=True))
    if not any("ZSTD_" in symbol for _, _, symbol in lines):
        raise RuntimeError("the command has no symbols; set CARGO_PROFILE_RELEASE_STRIP=none")
    samples: Counter[str] = Counter()
    for count, mode, symbol in lines:
        samples["Kernel" if mode == "k" else "Codecs" if CODEC_SYMBOLS.search(symbol) else "The rest"] += int(count)
    shares = {part: f"{samples[part] / samples.total():.0%}" for part in ("Codecs", "Kernel", "The rest")}
    return {"Case": name, **shares}


def profile(bench: Bench) -> list[Table]:
    return [[_profile_row(bench, name) for name in bench.chosen(CASES)]]
