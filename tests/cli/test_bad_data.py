"""Damage is named and left alone, sizes are not trusted, and a refusal touches nothing."""

import json
import resource
import struct
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import cli, log, tables
from support.readers import assert_same_rows, delta_rs_rows

WRITING_COMMANDS = [["compact"], ["vacuum", *cli.NO_RETENTION], ["maintain", *cli.NO_RETENTION]]


def patch(path, offset, data):
    content = bytearray(path.read_bytes())
    content[offset : offset + len(data)] = data
    path.write_bytes(content)


def flip_a_checksummed_bit(path):
    data = pq.read_table(path)
    pq.write_table(data, path, compression="none", write_page_checksum=True)
    offset = path.read_bytes().index(struct.pack("<q", data["noise"][5].as_py()))
    patch(path, offset, bytes([path.read_bytes()[offset] ^ 1]))


def claim_a_huge_page(path):
    # The first page header: its type, then its uncompressed size as a varint, here 2 GiB less one.
    patch(path, 7, b"\xfe\xff\xff\xff\x0f")


def claim_a_huge_list(path):
    footer_bytes = struct.unpack("<I", path.read_bytes()[-8:-4])[0]
    # The footer: its version, then the length of its list of schema elements.
    patch(path, -8 - footer_bytes + 3, b"\xfc\xff\xff\xff\xff\x07")


def nest_deeply(path):
    value = pa.array([1] * 20)
    for _ in range(200):
        value = pa.StructArray.from_arrays([value], ["inner"])
    pq.write_table(pq.read_table(path).append_column("deep", value), path, store_schema=False)


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "not-parquet": lambda path: path.write_bytes(b"x" * path.stat().st_size),
    "garbled-page": lambda path: patch(path, 4, b"\xff" * 60),
    "bad-checksum": flip_a_checksummed_bit,
    "wrong-type": lambda path: pq.write_table(pa.table({"id": ["text"] * 20}), path),
    "huge-footer": lambda path: patch(path, -8, b"\xff\xff\xff\x7f"),
    "huge-page": claim_a_huge_page,
    "huge-list": claim_a_huge_list,
    "deep-schema": nest_deeply,
}


def capped(*args):
    """Run where believing a lying size would abort the process."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1536 << 20, 1536 << 20))

    env = cli.environment({"RAYON_NUM_THREADS": "2", "TOKIO_WORKER_THREADS": "2"})
    done = subprocess.run(cli.command(*args, "--json"), env=env, capture_output=True, text=True, preexec_fn=cap)
    assert done.returncode == 1 and "panicked" not in done.stderr, done
    return json.loads(done.stdout)


@pytest.mark.parametrize("flags", [[], ["--sort", "id"]], ids=["merge", "sort"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_named_and_the_rest_is_compacted(table, damage, flags):
    rows = delta_rs_rows(tables.partitioned(table, {"a": 2, "b": 2}))
    file = tables.write_file(table, tables.events(1)[0], {"day": "a"})
    DAMAGE[damage](path := log.data_path(table, file))
    file["size"] = (path.exists() and path.stat().st_size) or file["size"]
    tables.commit(table, [{"add": file}])

    done = capped("compact", table, *flags)

    (failure,) = done["failures"]
    assert path.name in failure["file"] and failure["error"]
    assert file in log.live_files(table) and tables.files_per_day(table) == {"a": 2, "b": 1}
    assert len(list(table.rglob("dredger-*"))) == 2
    assert cli.report("compact", table, *flags, status=None)["commits"] == 0
    tables.remove(table, [file])
    assert_same_rows(delta_rs_rows(table), rows)


def test_the_summary_names_a_damaged_file(table):
    path = log.data_path(table, log.live_files(tables.small_files(table))[0])
    path.unlink()
    done = cli.run("compact", table, status=1)
    assert path.name in done.stdout + done.stderr


@pytest.mark.parametrize("damage", ["missing", "checksum", "cardinality", "size", "beyond-the-file"])
def test_a_damaged_deletion_vector_never_brings_rows_back(table, damage):
    tables.small_files(table, 3, features=["deletionVectors"])
    file = tables.delete_rows(table, log.live_files(table)[0], [1, 500 if damage == "beyond-the-file" else 2])
    (vector,) = table.glob("*.bin")
    if damage == "missing":
        vector.unlink()
    elif damage == "checksum":
        patch(vector, -6, b"\x03")
    elif lie := {"cardinality": {"cardinality": 3}, "size": {"sizeInBytes": 2**31 - 1}}.get(damage):
        file["deletionVector"] |= lie
        tables.commit(table, [{"add": file}])

    done = capped("compact", table)

    assert (len(done["failures"]), done["files_removed"]) == (1, 2)
    assert file in log.live_files(table)


@pytest.mark.parametrize("path", ["../secret.parquet", "a/../../secret.parquet", "%2E%2E/secret.parquet"])
def test_a_log_path_that_climbs_out_is_refused(table, tmp_path, path):
    file = tables.write_file(tables.small_files(table), tables.events(1)[0])
    log.data_path(table, file).rename(tmp_path / "secret.parquet")
    tables.commit(table, [{"add": {**file, "path": path}}])

    assert "secret.parquet" in json.dumps(cli.report("compact", table, status=1))
    cli.run("vacuum", table, *cli.NO_RETENTION, status=None)

    assert path in [file["path"] for file in log.live_files(table)]
    assert (tmp_path / "secret.parquet").exists()


@pytest.mark.parametrize("excess", ["action", "commit", "schema-depth", "json-depth"])
def test_a_log_beyond_the_limits_is_refused(table, excess):
    tables.small_files(table)
    if excess == "action":
        tables.commit(table, [{"add": {**log.live_files(table)[0], "tags": {"padding": "x" * (33 << 20)}}}])
    elif excess == "commit":
        with log.commit_path(table, 2).open("wb") as sparse:
            sparse.truncate(3 << 30)
    else:
        depth = 40 if excess == "schema-depth" else 100_000
        kind = '{"type":"array","containsNull":true,"elementType":' * depth + '"long"' + "}" * depth
        schema = '{"type":"struct","fields":[{"name":"deep","nullable":true,"metadata":{},"type":' + kind + "}]}"
        tables.commit(table, [{"metaData": {**log.metadata(table), "schemaString": schema}}])

    error = capped("compact", table)["error"]

    assert "limit" in error or "deep" in error
    assert len(error) < 2_000 and log.latest_version(table) == 2
    log.commit_path(table, 2).unlink()


def test_unknown_actions_and_fields_are_ignored(table):
    file = tables.write_file(tables.small_files(table), tables.events(1)[0])
    tables.commit(table, [{"fromTheFuture": {"x": 1}}, {"add": {**file, "novelty": [1]}}])
    assert cli.report("compact", table)["files_removed"] == 5


@pytest.mark.parametrize(
    ("change", "named"),
    [
        *(
            (tables.protocol_with([name]), name)
            for name in (
                "catalogManaged",
                "redirectReaderWriter-preview",
                "timestampNanos",
                "adaptiveMetadata",
                "novel",
            )
        ),
        ({"protocol": {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["novel"]}}, "novel"),
        ({"protocol": {"minReaderVersion": 4, "minWriterVersion": 8}}, "protocol"),
        ({"delta.universalFormat.enabledFormats": "hudi"}, "UniForm"),
    ],
)
def test_a_refused_table_is_untouched_by_every_command(table, change, named):
    tables.remove(table, log.live_files(tables.small_files(table))[:1])
    log.make_checkpoint_due(table)
    tables.commit(table, [change]) if "protocol" in change else tables.set_properties(table, change)
    log.age(table, 60 * log.DAY)
    untouched = log.contents(table)

    for command in WRITING_COMMANDS:
        assert named in cli.report(*command, table, status=1)["error"]

    assert log.contents(table) == untouched


def test_a_dynamodb_log_store_is_refused_until_writers_are_declared_conditional(table):
    tables.leave_dynamodb_trace(tables.small_files(table))
    untouched = log.contents(table)

    assert "DynamoDB" in cli.report("compact", table, status=1)["error"]
    assert log.contents(table) == untouched
    assert cli.report("compact", table, "--writers", "conditional")["commits"] == 1
