"""Uneven data makes no output too large, too fragmented, or much larger than its inputs."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import cli, log, tables
from support.readers import fingerprint

MIB = 1 << 20


def total_size(table):
    return sum(file["size"] for file in log.live_files(table))


def compact(table, *flags):
    rows = fingerprint(table)
    done = cli.report("compact", table, *flags)
    assert fingerprint(table) == rows
    return done


def test_a_large_dictionary_is_kept_while_it_pays(table):
    rng, rows = np.random.default_rng(1), 8_000
    tables.create(table, pa.schema({"trace": pa.string()}))
    for _ in range(6):
        traces = [rng.bytes(2_000).hex() for _ in range(200)]
        column = pa.DictionaryArray.from_arrays(rng.integers(0, 200, rows).astype("int32"), traces)
        tables.append(table, [pa.table({"trace": column})], compression="zstd")

    done = compact(table, "--memory", "256MiB")

    assert done["files_removed"] == 6
    assert done["bytes_added"] <= 1.5 * done["bytes_removed"]


def test_tiny_files_between_large_row_groups_do_not_stay_row_groups(table):
    rng = np.random.default_rng(1)
    parts = [pa.table({"id": rng.integers(0, 1 << 40, rows)}) for rows in [120_000, 5] * 4]
    tables.append(tables.create(table, parts[0].schema), parts, compression="zstd")

    compact(table)

    (output,) = log.live_files(table)
    path = log.data_path(table, output)
    footer = pq.read_metadata(path)
    sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
    assert pq.read_table(path)["id"].equals(pa.concat_tables(parts)["id"]), "rows left their arrival order"
    assert sum(rows < 100 for rows in sizes) <= 1, sizes


def dull_then_random(files=40, rows=3_000, width=64):
    """Parts of one size in memory. The first half compress to nothing, and the others not at all."""
    rng = np.random.default_rng(1)
    for file in range(files):
        cells = [bytes(width) if file < files // 2 else rng.bytes(width) for _ in range(rows)]
        yield pa.table({"id": np.arange(file * rows, (file + 1) * rows), "cell": cells})


@pytest.mark.parametrize("path", ["plain", "deletion vector", "sort", "one row group"])
def test_no_output_passes_twice_the_target_when_compressibility_changes(table, path):
    parts = list(dull_then_random())
    tables.create(table, parts[0].schema, features=["deletionVectors"])
    if path == "one row group":
        # It is large enough to be copied, and in the output's codec.
        files = tables.append(table, [pa.concat_tables(parts), parts[0]], compression="zstd")
    else:
        files = tables.append(table, parts, compression="none", use_dictionary=False)
    for file in files[::3] if path == "deletion vector" else []:
        tables.delete_rows(table, file, [0, 7])

    compact(table, "--all", "--target-size", "1MiB", *(["--sort", "id"] if path == "sort" else []))

    assert log.our_files(table) == log.live_files(table)
    assert max(file["size"] for file in log.live_files(table)) <= 2 * MIB


def test_the_outputs_of_a_wide_table_can_be_read_again(table):
    rng = np.random.default_rng(1)
    part = pa.table({f"c{number}": rng.integers(0, 1_000, 10) for number in range(1_000)})
    tables.append(tables.create(table, part.schema), [part] * 16)

    first = cli.report("compact", table, "--memory", "64MiB")
    again = cli.report("compact", table, "--all", "--verify", "--memory", "64MiB")

    assert (first["files_removed"], first["failures"]) == (16, [])
    assert (again["files_removed"], again["failures"]) == (first["files_added"], [])
    outputs = [pq.read_table(log.data_path(table, file)) for file in log.live_files(table)]
    assert pa.concat_tables(outputs).equals(pa.concat_tables([part] * 16))


def steady_counters(file, rows):
    """Each takes no bits as a delta, and several bytes as a plain value."""
    return np.arange(file * rows, (file + 1) * rows) * 1_000_000_007


def long_shared_prefixes(file, rows):
    """So long that plain pages hold few values, and each page must store the prefix again."""
    prefix = np.random.default_rng(file).bytes(300_000)
    return [prefix + b"%d" % row for row in range(rows)]


@pytest.mark.parametrize(
    ("encoding", "values", "rows", "codec"),
    [
        ("DELTA_BINARY_PACKED", steady_counters, 90_000, "zstd"),
        ("DELTA_BINARY_PACKED", steady_counters, 120_000, "snappy"),
        ("DELTA_BYTE_ARRAY", long_shared_prefixes, 16, "zstd"),
    ],
    ids=["counters", "counters in large row groups", "prefixes"],
)
def test_a_merge_does_not_grow_the_data_by_over_half(table, encoding, values, rows, codec):
    parts = [pa.table({"value": values(file, rows)}) for file in range(4)]
    options = {"compression": codec, "use_dictionary": False, "column_encoding": {"value": encoding}}
    files = tables.append(tables.create(table, parts[0].schema), parts, **options)
    before = total_size(table)

    done = compact(table)

    assert total_size(table) <= max(1.5 * before, before + MIB)
    if not done["files_removed"]:
        assert log.live_files(table) == files
        assert any("grow" in warning for warning in done["warnings"]), done["warnings"]


def snapshots(rng):
    """Each file lists every customer once."""
    names = pa.array([rng.bytes(40).hex() for _ in range(20_000)])
    return [pa.table({"name": names.take(rng.permutation(len(names)))}) for _ in range(12)]


def after_a_backfill(rng):
    names = pa.array([rng.bytes(16).hex() for _ in range(13_000)])
    later = [pa.table({"name": names.take(rng.integers(0, 3_000, 10_000))}) for _ in range(30)]
    return [pa.table({"name": names[3_000:]}), *later]


def large_row_groups(rng):
    """They could be copied, each with its own dictionary."""
    names = pa.array([rng.bytes(16).hex() for _ in range(25_000)])
    return [pa.table({"name": names.take(rng.integers(0, len(names), 110_000))}) for _ in range(4)]


@pytest.mark.parametrize("make", [snapshots, after_a_backfill, large_row_groups])
def test_values_that_repeat_across_files_are_stored_once(table, make):
    parts = make(np.random.default_rng(1))
    tables.append(tables.create(table, parts[0].schema), parts, compression="zstd")
    rows = pa.concat_tables(parts)
    ideal = pa.BufferOutputStream()
    pq.write_table(rows, ideal, compression="zstd", dictionary_pagesize_limit=1 << 30)

    done = cli.report("compact", table)

    assert done["bytes_added"] <= 1.05 * ideal.tell()
    (output,) = log.live_files(table)
    assert pq.read_table(log.data_path(table, output)).sort_by("name") == rows.sort_by("name")
