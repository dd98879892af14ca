"""Optimise a table with delta-rs and time that call alone: delta_rs.py TABLE OPTIONS_JSON."""

import json
import sys
import time
from pathlib import Path

from deltalake import DeltaTable

TARGET_BYTES = 256 << 20


def optimize(table: Path | str, target_size: int = TARGET_BYTES, zorder: str | None = None) -> dict[str, float]:
    optimizer = DeltaTable(table).optimize
    started = time.perf_counter()
    if zorder:
        metrics = optimizer.z_order(zorder.split(","), target_size=target_size)
    else:
        metrics = optimizer.compact(target_size=target_size)
    seconds = time.perf_counter() - started
    added, removed = (json.loads(metrics[files])["totalSize"] for files in ("filesAdded", "filesRemoved"))
    return {"seconds": seconds, "bytes_added": added, "bytes_removed": removed}


if __name__ == "__main__":
    print(json.dumps(optimize(sys.argv[1], **json.loads(sys.argv[2]))))
