"""The bounds on memory, growth and output size, on uneven data and on every path. Each case runs once."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from bench import stress_tables as make
from bench.harness import Bench, measure
from bench.results import MIB, MISSED, Row, Table, against, at_most, seconds, within_memory
from bench.tables import cached, check_same_rows, fresh_copy, row_count
from support.cli import Json
from support.log import data_path, our_files
from support.paths import binary

MEMORY_MIB = 256
MOST_GROWTH = 1.5
# A table may grow by this much, however small it is.
HARMLESS_GROWTH_BYTES = MIB
# Small enough for the skewed tables to fill several outputs.
SKEWED_TARGET_MIB = 8
KILL_AFTER_SECONDS = 90
COLUMNS = "Case", "Peak memory", "Bytes out over in", "Largest output over the target", "Time", "Notes"


@dataclass(frozen=True)
class Case:
    # Cases that name the same table share it.
    table: str
    write: Callable[[Path], None]
    flags: tuple[str, ...] = ()
    target_mib: int = 256
    # Takes the compacted table and the original. Returns a note, or raises RuntimeError.
    check: Callable[[Path, Path], str] = lambda table, original: ""


def _compact(table: Path, *flags: str) -> Json:
    """A run that hangs is killed, so that the other cases are still measured."""
    watchdog = [shutil.which("timeout"), "--foreground", "--signal=KILL", KILL_AFTER_SECONDS]
    report, elapsed = measure([*watchdog, binary(profile="release"), "compact", table, *flags, "--json"])
    return {**report, "seconds": elapsed}


def _same_rows(table: Path, original: Path) -> str:
    check_same_rows(table, original)
    return ""


def _readable_again(table: Path, _: Path) -> str:
    is_read = True
    try:
        _compact(table, "--all", "--time-limit", "10s")
    except RuntimeError as error:
        print(error, file=sys.stderr)
        is_read = False
    return against("read again" if is_read else "refused", "Dredger reads its output", is_read)


def _few_tiny_row_groups(table: Path, _: Path) -> str:
    footers = [pq.read_metadata(data_path(table, file)) for file in our_files(table)]
    sizes = [footer.row_group(group).num_rows for footer in footers for group in range(footer.num_row_groups)]
    return f"Tiny row groups: {at_most(sum(rows < 100 for rows in sizes), 1, '{}')}"


def _cases() -> dict[str, Case]:
    zorder = "--zorder", "id,s"
    cases = {
        "dictionary blow-up": Case("dictionary", make.dictionary_blowup),
        "burst, plain": Case("burst", make.burst),
        "burst, deletion vector": Case("burst-deleted", partial(make.burst, vector=make.first_row)),
        "burst, sort": Case("burst", make.burst, ("--sort", "id")),
        "shared prefixes": Case("prefixes", make.shared_prefixes),
        "large rows gathered by a sort": Case("scattered", make.scattered_large_rows, ("--sort", "kind")),
        "Z-order keys of 500 KB": Case("keys-500k", partial(make.long_keys, rows=5, width=500_000), zorder),
        "Z-order keys of 8 KB": Case("keys-8k", partial(make.long_keys, rows=33_000, width=8_000), zorder),
        "4,000 large vectors": Case("vectors", make.many_vectors, ("--time-limit", "8s")),
        "wide footer": Case("footer", make.wide_footer, check=_readable_again),
        "tiny row groups": Case("tiny", make.tiny_row_groups, check=_few_tiny_row_groups),
    }
    # Some of the files are over half of this target, and would not count as small.
    skewed = partial(Case, flags=("--all",), target_mib=SKEWED_TARGET_MIB, check=_same_rows)
    for name, parts in {"cells": make.skewed_cells, "lists": make.skewed_lists, "widths": make.skewed_widths}.items():
        whole = partial(make.skewed, parts=parts)
        with_vectors = partial(whole, vector=make.every_seventh_of_the_first_rows)
        cases[f"skewed {name}, plain"] = skewed(name, whole)
        cases[f"skewed {name}, deletion vector"] = skewed(f"{name}-deleted", with_vectors)
        cases[f"skewed {name}, sort"] = skewed(name, whole, flags=("--all", "--sort", "key"))
    return cases


CASES = _cases()


def source(case: Case) -> Path:
    return cached(f"stress-{case.table}", case.write)


def _growth(report: Json) -> str:
    added, removed = report["bytes_added"], report["bytes_removed"]
    if not removed:
        is_explained = any("grow" in warning for warning in report["warnings"])
        return against("left alone", "with a warning", is_explained)
    if MOST_GROWTH * removed < added <= removed + HARMLESS_GROWTH_BYTES:
        return against(f"{added / removed:.2f}", "≤ 1 MiB more", True)
    return at_most(added / removed, MOST_GROWTH)


def _measure(case: Case, table: Path) -> list[str]:
    original = source(case)
    fresh_copy(original, table)
    report = _compact(table, "--memory", f"{MEMORY_MIB}MiB", "--target-size", f"{case.target_mib}MiB", *case.flags)
    if row_count(table) != row_count(original):
        raise RuntimeError(f"{table} has {row_count(table)} rows, not {row_count(original)}")
    largest = max((file["size"] for file in our_files(table)), default=0)
    return [
        within_memory(report["peak_bytes"], MEMORY_MIB),
        _growth(report),
        at_most(largest / (case.target_mib * MIB), 2),
        seconds(report["seconds"]),
        case.check(table, original),
    ]


def _row(name: str, table: Path) -> Row:
    try:
        cells = _measure(CASES[name], table)
    except RuntimeError as error:
        print(error, file=sys.stderr)
        cells = ["", "", "", "", f"The run failed: {MISSED}"]
    shutil.rmtree(table, ignore_errors=True)
    print(name, *cells, sep=" | ", file=sys.stderr, flush=True)
    return dict(zip(COLUMNS, [name, *cells], strict=True))


def stress(bench: Bench) -> list[Table]:
    return [[_row(name, bench.scratch / "stress") for name in bench.chosen(CASES)]]
