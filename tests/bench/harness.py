"""Run Dredger and its rivals on fresh copies of the tables, and remember what was measured."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bench.results import Results
from bench.tables import CACHE, check_rows, fresh_copy, source, warm
from support.cli import Env, Json, environment
from support.paths import DIST, binary
from support.readers import duckdb_connection

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Runs:
    """Repeats of one measurement, and the table as the last of them left it."""

    samples: list[Json]
    table: Path

    def median(self, field: str) -> float:
        return float(statistics.median(sample[field] for sample in self.samples))

    @property
    def seconds(self) -> float:
        return self.median("seconds")

    @property
    def bytes_added(self) -> float:
        return self.median("bytes_added")

    @property
    def peak_bytes(self) -> float:
        return float(max(sample["peak_bytes"] for sample in self.samples))

    def check_compacted(self, name: str) -> None:
        """For Dredger's runs on copies of the table `name`."""
        if any(sample["outcome"] != "committed" or sample["files_remaining"] for sample in self.samples):
            raise RuntimeError(f"{self.table.name} was not compacted: {self.samples}")
        check_rows(self.table, name)


def measure(command: Sequence[object], env: Env = None) -> tuple[Json, float]:
    """The JSON object that a command prints, with `peak_bytes` and `cpu_seconds` added; and the process's seconds."""
    with tempfile.NamedTemporaryFile("r") as usage:
        launch = [sys.executable, "-I", "-S", str(HERE / "launch.py"), usage.name, *map(str, command)]
        done = subprocess.run(launch, env=environment(env), stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{' '.join(map(str, command))} exited {done.returncode}\n{done.stdout}{done.stderr}")
        seconds, cpu_seconds, peak_bytes = usage.read().split()
    return {**json.loads(done.stdout), "peak_bytes": int(peak_bytes), "cpu_seconds": float(cpu_seconds)}, float(seconds)


def dredger(*arguments: object, env: Env = None) -> Json:
    """Its report, with `seconds` for the whole process."""
    report, seconds = measure([binary(profile="release"), *arguments, "--json"], env)
    return {**report, "seconds": seconds}


def positive(text: str) -> int:
    """The type of an argument that is a size or a duration."""
    if not text.isdigit() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


def progress(text: str) -> None:
    print(f"{time.strftime('%T')} {text}", file=sys.stderr, flush=True)


def released(pattern: str) -> Path:
    """The one file of dist/ whose name matches."""
    for path in DIST.glob(pattern):
        return path
    raise RuntimeError(f"there is no {DIST / pattern}; run release/build")


def delta_rs(table: object, env: Env = None, **options: Any) -> Json:
    """Its `seconds` leave out starting Python and loading the table."""
    return measure([sys.executable, "-P", HERE / "delta_rs.py", table, json.dumps(options)], env)[0]


def query_seconds(query: str, tables: Sequence[Path], repeats: int) -> list[float]:
    """DuckDB's best time on each table. They take turns, so that drift affects all alike."""

    def once(table: Path) -> float:
        started = time.perf_counter()
        duckdb_connection().sql(query.format(table=f"delta_scan('{table}')")).fetchall()
        return time.perf_counter() - started

    rounds = [[once(table) for table in tables] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


class Bench:
    def __init__(self, results: Results, scratch: Path, repeats: int, reuse: bool, size: float) -> None:
        self.results, self.scratch, self.repeats, self.reuse = results, scratch, repeats, reuse
        # The share of their full size that the logs of `scale` and the large tables of `partition` and `iceberg` have.
        self.size = size
        # Words that pick the cases to run. None means all.
        self.only: list[str] = []
        # The size of the compact function in `partition`, if not the template's.
        self.function_mb: int | None = None
        # The command line, for the sections that add arguments of their own.
        self.arguments = argparse.Namespace()
        self._samples: defaultdict[str, list[Json]] = defaultdict(list)
        self._ours: dict[str, Runs] = {}
        self._measured_now: set[str] = set()

    def chosen(self, names: Iterable[str]) -> list[str]:
        picked = [name for name in names if not self.only or any(word in name for word in self.only)]
        if not picked:
            raise RuntimeError(f"no case of this section matches --only {','.join(self.only)}")
        return picked

    def _sample_ours(self, name: str, *flags: str) -> None:
        key = _folder_name(name, *flags)
        if len(self._samples[key]) < self.repeats:
            self._samples[key].append(dredger("compact", fresh_copy(warm(source(name)), self.scratch / key), *flags))

    def ours(self, name: str, *flags: str) -> Runs:
        """`dredger compact` on a local table. Sections that ask for the same runs share them."""
        key = _folder_name(name, *flags)
        if key not in self._ours:
            samples, copy = self._samples[key], self.scratch / key
            while len(samples) < self.repeats:
                self._sample_ours(name, *flags)
            runs = Runs(samples, copy)
            runs.check_compacted(name)
            self._ours[key] = runs
        return self._ours[key]

    def race(self, name: str, *flags: str, **options: Any) -> tuple[Runs, Runs]:
        """Our runs and delta-rs's. They take turns, so that drift affects both alike."""
        theirs = self.theirs(name, lambda: self._sample_ours(name, *flags), **options)
        return self.ours(name, *flags), theirs

    def theirs(self, name: str, before_each: Callable[[], None] = lambda: None, **options: Any) -> Runs:
        """delta-rs on a local table. Its output is kept, for queries beside a later run of ours."""
        key = _folder_name("delta-rs", version("deltalake"), name, *(f"{k}={v}" for k, v in options.items()))
        copy = CACHE / "outputs" / key

        def once() -> Json:
            before_each()
            return delta_rs(fresh_copy(warm(source(name)), copy), **options)

        if not copy.exists():
            self.results.baselines.pop(key, None)
        return Runs(self.baseline(key, lambda: [once() for _ in range(self.repeats)]), copy)

    def baseline(self, key: str, run: Callable[[], list[Json]]) -> list[Json]:
        """A rival's samples, from an earlier benchmark if that is allowed and it made as many repeats."""
        saved = self.results.baselines.get(key)
        if not (saved and (key in self._measured_now or (self.reuse and saved["repeats"] >= self.repeats))):
            was_quiet = self.results.check_quiet()
            saved = {"repeats": self.repeats, "samples": run(), "quiet": was_quiet and self.results.check_quiet()}
            self.results.baselines[key] = saved
            self._measured_now.add(key)
            self.results.save()
        self.results.quiet &= saved["quiet"]
        return list(saved["samples"])


def _folder_name(*words: str) -> str:
    return re.sub(r"[^\w.]+", "-", " ".join(words))
