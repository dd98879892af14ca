"""Our own large outputs are merged inside the store, with UploadPartCopy. No other file ever is."""

import json
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import log, tables
from support.cli import report, run
from support.readers import assert_same_rows, comparable, delta_rs_arrow, delta_rs_rows, duckdb_connection
from support.statistics import assert_true_statistics

MIB = 1 << 20
FILES, ROWS = 3, 110_000
CELL_BYTES = 56


def rows_of(file, has_nan=False):
    """Over 6 MiB in any codec."""
    rng = np.random.default_rng(file)
    scores = rng.integers(-1_000, 1_000, ROWS) * (file + 0.5)
    if has_nan:
        scores[5] = np.nan
    cells = pa.Array.from_buffers(pa.binary(CELL_BYTES), ROWS, [None, pa.py_buffer(rng.bytes(ROWS * CELL_BYTES))])
    # Mostly null, which keeps the check of its statistics quick.
    names = pa.array([f"{letter}{file}" for letter in "abc"]).take(rng.integers(0, 3, ROWS))
    columns = {
        "id": np.arange(file * ROWS, (file + 1) * ROWS),
        "score": pa.array(scores, mask=np.arange(ROWS) % 50 != 5),
        "owner": pa.StructArray.from_arrays([names], ["name"], mask=pa.array(rng.random(ROWS) < 0.98)),
        "tags": pa.ListArray.from_arrays(np.arange(ROWS + 1, dtype="int32") // 4, np.arange(ROWS // 4)),
        "cell": cells.cast(pa.binary()),
    }
    return pa.table(columns)


def write_our_outputs(folder, parts, **options):
    tables.create(folder, parts[0].schema, features=["deletionVectors"])
    for part in parts:
        tables.append(folder, [part.slice(0, ROWS // 2), part.slice(ROWS // 2)], **options)
        # Earlier outputs are not small by this measure.
        run("compact", folder, "--small-size", "5MiB")
    outputs = log.our_files(folder)
    assert [file["size"] >= 6 * MIB for file in outputs] == [True] * len(parts)
    for path in set(folder.glob("*.parquet")) - {log.data_path(folder, file) for file in outputs}:
        path.unlink()
    return folder


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return write_our_outputs(tmp_path_factory.mktemp("ours") / "table", [rows_of(file) for file in range(FILES)])


@pytest.fixture
def ours(template, tmp_path):
    """A local table of nothing but our outputs, to change and upload."""
    return tables.copy(template, tmp_path / "before")


def part_copies(proxy):
    return [request for request in proxy.requests if request.header("x-amz-copy-source")]


def source_name(request):
    return unquote(request.header("x-amz-copy-source")).rpartition("/")[2]


def download_merged(table, before, after):
    """Checks that one file holds the rows that `before` has, by delta-rs and by DuckDB. Returns its path."""
    table.download(after)
    (output,) = log.live_files(after)
    schema = pq.read_schema(log.data_path(after, output))
    # Arrow cannot sort the views that delta-rs returns.
    found, wanted = (delta_rs_arrow(folder).cast(schema).sort_by("id") for folder in (after, before))
    assert found.equals(wanted)
    query = "select count(*), sum(hash(t)) from delta_scan('{}') t"
    found, wanted = (duckdb_connection().sql(query.format(folder)).fetchone() for folder in (after, before))
    assert found == wanted
    return log.data_path(after, output)


def assert_not_assembled(done, proxy):
    assert part_copies(proxy) == []
    assert done["column_chunks"].get("copied_in_store", 0) == 0


def test_our_outputs_are_assembled_from_pinned_parts(bucket, proxy, env, ours, tmp_path):
    table, after = (bucket / "tiers").upload(ours), tmp_path / "after"
    etags = table.etags()

    done = report("compact", table, env=env)

    output = download_merged(table, ours, after)
    assert_true_statistics(after, log.live_files(after))
    footer = pq.read_metadata(output)
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
    assert all(chunk.has_column_index and chunk.has_offset_index for chunk in chunks)
    # DataFusion finds pages by the indexes, so an offset that was not moved would lose or garble these rows.
    wanted = [0, 54_321, ROWS - 1, ROWS, ROWS + 77_777, FILES * ROWS - 1]
    found = delta_rs_rows(after, where=f"id in {tuple(wanted)}")
    assert_same_rows(found, comparable(pq.read_table(output).sort_by("id").take(wanted)))

    copies = part_copies(proxy)
    assert {source_name(request) for request in copies} == {file["path"] for file in log.live_files(ours)}
    for request in copies:
        assert request.operation == "UploadPart"
        assert request.header("x-amz-copy-source-if-match").strip('"') == etags[source_name(request)].strip('"')
    assert done["column_chunks"] == {"copied_in_store": len(chunks), "copied": 0, "merged": 0, "decoded": 0}


def test_verify_reads_an_assembled_file_back(bucket, proxy, env, ours, tmp_path):
    table = (bucket / "tiers").upload(ours)

    done = report("compact", table, "--verify", env=env)

    output = download_merged(table, ours, tmp_path / "after")
    reads = [request for request in proxy.requests if request.method == "GET" and request.key.endswith(output.name)]
    spans = [(request.header("Range") or f"bytes=0-{done['bytes_added']}").removeprefix("bytes=") for request in reads]
    bounds = [span.split("-") for span in spans]
    assert sum(int(last) - int(first or 0) for first, last in bounds) >= 0.9 * done["bytes_added"]
    assert done["column_chunks"].get("copied_in_store", 0) > 0


def test_nan_and_bloom_filters_survive_a_merge_of_our_outputs(bucket, env, tmp_path):
    parts = [rows_of(0), rows_of(1, has_nan=True)]
    before = write_our_outputs(tmp_path / "before", parts, bloom_filter_options={"id": {"ndv": ROWS}})
    table, after = (bucket / "tiers").upload(before), tmp_path / "after"

    report("compact", table, env=env)

    (file,) = log.live_files(table.download(after))
    assert_true_statistics(after, [file])

    def is_excluded(value):
        probe = f"parquet_bloom_probe('{log.data_path(after, file)}', 'id', {value}::bigint)"
        return duckdb_connection().sql(f"select bool_and(bloom_filter_excludes) from {probe}").fetchone()[0]

    assert not any(map(is_excluded, range(0, 2 * ROWS, 5_001)))
    assert sum(map(is_excluded, range(-40, 0))) >= 25


def test_a_source_that_is_replaced_midway_is_not_copied(bucket, proxy, env, ours, tmp_path):
    table = (bucket / "tiers").upload(ours)
    victim, replaced = log.live_files(ours)[1], []

    def replace_before_its_copy(request):
        if request.header("x-amz-copy-source") and source_name(request) == victim["path"] and not replaced:
            table.put(victim["path"], bytes(victim["size"]))
            replaced.append(request)

    proxy.intercept = replace_before_its_copy

    run("compact", table, env=env, status=None)

    assert replaced, "no part was copied"
    assert victim in log.live_files(table.download(tmp_path / "after"))


@pytest.mark.parametrize("prefix", ["part", "dredger"], ids=["as they are", "named like ours"])
def test_another_writers_files_are_never_assembled(bucket, proxy, env, tmp_path, prefix):
    parts = [rows_of(file) for file in range(2)]
    before = tables.create(tmp_path / "before", parts[0].schema)
    for part in parts:
        file = tables.write_file(before, part, compression="zstd", write_page_index=True)
        name = file["path"].replace("part", prefix).replace(".parquet", ".zstd.parquet")
        log.data_path(before, file).rename(before / name)
        tables.commit(before, [{"add": {**file, "path": name}}])
    table = (bucket / "theirs").upload(before)

    done = report("compact", table, env=env)

    download_merged(table, before, tmp_path / "after")
    assert_not_assembled(done, proxy)


def add_a_column(folder):
    metadata = log.metadata(folder)
    schema = json.loads(metadata["schemaString"])
    schema["fields"].append({"name": "added", "type": "long", "nullable": True, "metadata": {}})
    tables.commit(folder, [{"metaData": {**metadata, "schemaString": json.dumps(schema)}}], "ADD COLUMNS")


@pytest.mark.parametrize("change", ["deletion vector", "schema", "codec"])
def test_outputs_that_must_change_are_rewritten(bucket, proxy, env, ours, tmp_path, change):
    tables.remove(ours, log.live_files(ours)[2:])
    if change == "deletion vector":
        for file in log.live_files(ours):
            tables.delete_rows(ours, file, [0, 9])
    if change == "schema":
        add_a_column(ours)
    table = (bucket / "tiers").upload(ours)

    done = report("compact", table, "--compression", "snappy" if change == "codec" else "zstd", env=env)

    download_merged(table, ours, tmp_path / "after")
    assert_not_assembled(done, proxy)
