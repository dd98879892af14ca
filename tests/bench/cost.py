"""What a measured compaction would cost on Lambda, and on S3 Tables."""

import re
from dataclasses import dataclass

from bench.harness import Runs
from support.paths import ROOT

LATENCY_SECONDS = 0.02
READS_AT_ONCE = 64
LAMBDA_MB_PER_CORE = 1769
LAMBDA_BYTES_PER_SECOND = 625e6 / 8
USD_PER_GB_SECOND = 0.0000166667
USD_PER_READ, USD_PER_WRITE_OR_LIST = 0.0004 / 1000, 0.005 / 1000
S3_TABLES_USD_PER_GB, S3_TABLES_USD_PER_OBJECT = 0.005, 0.002 / 1000
GB = 1 << 30


def template_memory_mb() -> int:
    template = (ROOT / "template.yaml").read_text()
    (default,) = re.findall(r"\n  CompactMemoryMB:\n(?:    .*\n)*?    Default: (\d+)", template)
    return int(default)


@dataclass(frozen=True)
class Cost:
    """Dollars for each GiB of input."""

    billed_seconds: float
    function: float
    requests: float
    s3_tables: float

    @property
    def total(self) -> float:
        return self.function + self.requests


def cost_of(runs: Runs, memory_mb: int) -> Cost:
    read_bytes, reads = runs.median("bytes_removed"), runs.median("reads")
    writes = runs.median("requests") - reads
    computing = runs.median("cpu_seconds") * LAMBDA_MB_PER_CORE / memory_mb
    moving = (read_bytes + runs.bytes_added) / LAMBDA_BYTES_PER_SECOND
    waiting = reads * LATENCY_SECONDS / READS_AT_ONCE
    # The three overlap, so the slowest sets the time.
    billed_seconds = max(computing, moving, waiting)
    gigabytes = read_bytes / GB
    return Cost(
        billed_seconds,
        function=billed_seconds * memory_mb / 1024 * USD_PER_GB_SECOND / gigabytes,
        requests=(reads * USD_PER_READ + writes * USD_PER_WRITE_OR_LIST) / gigabytes,
        s3_tables=S3_TABLES_USD_PER_GB + runs.median("files_removed") * S3_TABLES_USD_PER_OBJECT / gigabytes,
    )
