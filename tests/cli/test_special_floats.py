"""JSON has no bound for NaN or infinity, and older releases of delta-rs skip a file whose bounds are missing."""

import math

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from support import cli, log
from support.old_readers import RELEASES
from support.readers import assert_same_rows, delta_rs_rows

CONDITIONS = [("<", 100.0), (">", 0.75), ("=", 0.5), (">", 100.0), ("<", -100.0)]
ORDINARY_ROWS = 6


def ordinary_rows_found(table):
    """By each release and condition, among the rows of the files that had only finite values."""
    found = {}
    for release in RELEASES:
        for condition in CONDITIONS:
            ids = release.scan_arrow(table, [("f", *condition)])["id"].to_pylist()
            found[release, condition] = sorted(row for row in ids if row < ORDINARY_ROWS)
    return found


@pytest.mark.parametrize(
    ("kind", "flags"),
    [(pa.float64(), []), (pa.float32(), []), (pa.float64(), ["--sort", "id"])],
    ids=["double", "float", "sorted"],
)
@pytest.mark.parametrize("odd", [math.nan, math.inf, -math.inf])
def test_one_odd_value_does_not_change_what_old_readers_find_in_other_rows(table, odd, kind, flags):
    for number, second in enumerate([0.5, 0.5, 0.5, odd]):
        rows = pa.table({"id": [2 * number, 2 * number + 1], "f": pa.array([number, second], kind)})
        write_deltalake(table, rows, mode="append")
    rows, found = delta_rs_rows(table), ordinary_rows_found(table)
    assert {len(found[release, CONDITIONS[0]]) for release in RELEASES} == {ORDINARY_ROWS}

    # The second run meets the first one's output.
    for more in ([], ["--all"]):
        cli.run("compact", table, *flags, *more)
        assert ordinary_rows_found(table) == found

    assert len(log.live_files(table)) <= 2
    assert_same_rows(delta_rs_rows(table), rows)
