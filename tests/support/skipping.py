"""Tables that grow by batches of keyed rows, and the share of their bytes that a point query needs."""

import bisect
import json
import statistics
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from support import log, tables

# Makes a column, given a source of chance and the numbers of the rows in order of arrival.
Key = Callable[[np.random.Generator, np.ndarray], Any]

# It does not compress, so sorting changes a file's size little.
PADDING_BYTES = 120
# About what a row takes in a file, with its keys.
ROW_BYTES = 136
MOST_PROBES = 2_000


def uniform(rng: np.random.Generator, ids: np.ndarray) -> np.ndarray:
    return rng.integers(0, 10**6, len(ids))


def skewed(rng: np.random.Generator, ids: np.ndarray) -> np.ndarray:
    return rng.lognormal(8, 2, len(ids)).astype("int64")


class Stream:
    """Appends to a new table, and remembers every row."""

    def __init__(self, table: Path, keys: Mapping[str, Key], seed: int = 1) -> None:
        self.table, self.keys, self.rng = table, keys, np.random.default_rng(seed)
        self.parts: list[pa.Table] = []
        self.row_count = self.bytes_ingested = 0

    def _part(self, rows: int) -> pa.Table:
        ids = np.arange(self.row_count, self.row_count + rows)
        self.row_count += rows
        keys = {name: key(self.rng, ids) for name, key in self.keys.items()}
        return pa.table({**keys, "id": ids, "padding": [self.rng.bytes(PADDING_BYTES) for _ in ids]})

    def append(self, size: float, files: int = 4) -> None:
        """One commit of about `size` bytes in all."""
        parts = [self._part(max(1, round(size / files / ROW_BYTES))) for _ in range(files)]
        if not self.parts:
            tables.create(self.table, parts[0].schema)
        added = [
            tables.write_file(self.table, part, use_dictionary=False, write_statistics=list(self.keys))
            for part in parts
        ]
        tables.commit(self.table, [{"add": file} for file in added])
        self.parts += parts
        self.bytes_ingested += sum(file["size"] for file in added)

    def rows(self) -> pa.Table:
        return pa.concat_tables(self.parts)

    def shares(self, table: Path | None = None) -> dict[str, float]:
        """For each key, the share of the bytes that the log cannot rule out, averaged over the values of real rows.

        `table` may name a copy.
        """
        files, rows = log.live_files(table or self.table), self.rows()
        step = -(-rows.num_rows // MOST_PROBES)
        probes = rows.select(list(self.keys)).take(np.arange(0, rows.num_rows, step))
        return {name: _share(files, name, sorted(probes[name].drop_null().to_pylist())) for name in self.keys}

    def share(self, table: Path | None = None) -> float:
        """The mean over the keys, because a curve may favour any one of them."""
        return statistics.mean(self.shares(table).values())


def _share(files: Sequence[log.Action], column: str, probes: list[Any]) -> float:
    def chance_needed(file: log.Action) -> float:
        stats = json.loads(file["stats"])
        low, high = (stats.get(side, {}).get(column) for side in ("minValues", "maxValues"))
        if low is None or high is None:
            return 1
        if isinstance(probes[0], date):
            low, high = map(type(probes[0]).fromisoformat, (low, high))
        return (bisect.bisect_right(probes, high) - bisect.bisect_left(probes, low)) / len(probes)

    return float(sum(file["size"] * chance_needed(file) for file in files) / sum(file["size"] for file in files))
