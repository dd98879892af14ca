"""What each Lambda function weighs, and how soon it is ready."""

import io
import statistics
import zipfile

from bench.harness import Bench
from bench.results import Table, mebibytes, megabytes, seconds
from support.fake_lambda import FUNCTIONS, start_function
from support.paths import binary


def _zip_bytes(name: str) -> int:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(binary(name, "release"), "bootstrap")
    return packed.tell()


def _start(name: str) -> tuple[float, int]:
    buckets = {"DREDGER_BUCKET": "data", "DREDGER_STATE_BUCKET": "state"}
    with start_function(name, buckets, profile="release") as function:
        return function.startup_seconds, function.peak_bytes()


def functions(bench: Bench) -> list[Table]:
    rows = []
    for name in FUNCTIONS:
        size = _zip_bytes(name)
        times, peaks = zip(*(_start(name) for _ in range(bench.repeats)), strict=True)
        start = {"Start-up": seconds(statistics.median(times)), "Memory when idle": mebibytes(max(peaks))}
        rows.append({"Function": name, "Zip": megabytes(size), **start})
    return [rows]
