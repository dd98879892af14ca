"""What steady automatic runs let a point query skip, beside what they rewrite."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bench.harness import Bench, dredger
from bench.results import Row, Table, at_most
from bench.tables import fresh_copy
from support.log import live_files
from support.skipping import Key, Stream, skewed, uniform

# Scaled down: it stands for 256 MiB.
TARGET_BYTES = 64 << 10
BATCH_BYTES, FILES_PER_BATCH = 0.75 * TARGET_BYTES, 4
# Moments in the second half of the steady runs. Under a Z-order, each takes a full rewrite of a copy.
ZORDER_SAMPLES, SORT_SAMPLES = 8, 40
# The 4 GiB that are sorted together, in files of the default target.
GROUP_FILES = 16


@dataclass(frozen=True)
class Case:
    order: str
    keys: Mapping[str, Key]
    files: int
    max_files: int | None = None


ORDERS: dict[str, tuple[str, dict[str, Key]]] = {
    "Z-order, two keys": ("--zorder", {"a": uniform, "b": uniform}),
    "Z-order, three keys": ("--zorder", {"a": uniform, "b": uniform, "c": uniform}),
    "Z-order, two skewed keys": ("--zorder", {"a": skewed, "b": skewed}),
    "`--sort`": ("--sort", {"a": uniform}),
}
CASES = {
    **{f"{name}; {files} files": Case(*order, files) for name, order in ORDERS.items() for files in (30, 300)},
    f"Z-order, two keys, groups of {GROUP_FILES}; 300 files": Case(*ORDERS["Z-order, two keys"], 300, GROUP_FILES),
}


def _measure(bench: Bench, name: str) -> Row:
    case = CASES[name]
    stream = Stream(bench.scratch / f"clustering-{list(CASES).index(name)}", case.keys)
    is_sort = case.order == "--sort"
    layout = [case.order, ",".join(case.keys), "--target-size", TARGET_BYTES]
    limit = ["--max-files", case.max_files] if case.max_files else []

    def run_automatically(*flags: str) -> int:
        report = dredger("compact", stream.table, "--auto", "--min-files", FILES_PER_BATCH, *layout, *limit, *flags)
        return int(report["bytes_removed"])

    def best_share() -> float:
        """Without `limit`, so that every case is held against one sort of all the rows."""
        copy = fresh_copy(stream.table, bench.scratch / "clustering-all")
        dredger("compact", copy, "--all", *layout)
        return stream.share(copy)

    batches = round(case.files * TARGET_BYTES / BATCH_BYTES)
    sampled = set(np.linspace(batches // 2, batches, SORT_SAMPLES if is_sort else ZORDER_SAMPLES).astype(int))
    rewritten, steady = 0, []
    for batch in range(1, batches + 1):
        stream.append(BATCH_BYTES, FILES_PER_BATCH)
        rewritten += run_automatically()
        if batch in sampled:
            steady.append(stream.share() / (1 if is_sort else best_share()))
    time.sleep(1.1)
    rewritten += run_automatically("--cold-after", "1s")
    cold, best = stream.share(), best_share()

    def figure(value: float, target: float, form: str) -> str:
        return form.format(value) if case.max_files else at_most(value, target, form)

    times = "{:.2f} times"
    return {
        "Case": name,
        "Files at the end": str(len(live_files(stream.table))),
        "Needed after `--all`": f"{best:.1%}",
        "Steady, at worst": figure(max(steady), *((0.3, "{:.0%}") if is_sort else (2, times))),
        "Once cold": figure(cold / best, 2 if is_sort else 1.25, times),
        "Rewritten per byte ingested": figure(
            rewritten / stream.bytes_ingested, 6 if case.files == 30 else 8, "{:.2f}"
        ),
    }


def clustering(bench: Bench) -> list[Table]:
    return [[_measure(bench, name) for name in bench.chosen(CASES)]]
