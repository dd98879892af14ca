"""The commands and their flags, on tables that PyIceberg writes."""

import uuid
from dataclasses import replace
from datetime import time
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from pyiceberg.transforms import MonthTransform

from iceberg.audit import assert_sound
from iceberg.catalogs import BUCKET, HadoopTable, contents
from iceberg.readers import pyiceberg_rows
from iceberg.relocate import relocate
from iceberg.small_tables import batch, ids_of
from support import cli
from support.readers import assert_same_rows


@pytest.mark.parametrize("version", ["1", "2"])
def test_small_files_are_merged_once(lake, version):
    table = lake.table(properties={"format-version": version}, partitioned=True)
    before = table.state()
    report = table.dredger("compact")
    after = table.state()
    counts = {"files_removed": 6, "files_added": 2, "rows": 30, "partitions": 2, "commits": 1, "conflicts": 0}
    assert {name: report[name] for name in counts} == counts
    assert report["bytes_after"] == sum(file["file_size_in_bytes"] for file in after.data.values())
    assert after.snapshot["parent-snapshot-id"] == before.snapshot["snapshot-id"]
    assert {file["sequence"] for file in after.data.values()} == {before.snapshot.get("sequence-number", 0)}
    assert_sound(before, after)
    assert table.ids() == ids_of(0, 1, 2)
    assert table.dredger("compact")["outcome"] == "nothing-to-do"
    assert table.metadata_path() == after.path
    table.append(3)
    assert table.ids() == ids_of(0, 1, 2, 3)


def test_types_that_spark_lacks(lake):
    schema = pa.schema([("t", pa.time64("us")), ("u", pa.uuid()), ("x", pa.binary(2))])
    table = lake.table(batches=0, schema=schema)
    for n in (1, 200):
        columns = [[time(n % 24, 0, 0, n), None], [uuid.UUID(int=n << 120).bytes, None], [bytes([n, 0]), None]]
        table.writer().append(pa.table(columns, schema))
    before = table.state()
    assert table.dredger("compact", "--verify")["files_removed"] == 2
    assert_sound(before, table.state())
    assert_same_rows(pyiceberg_rows(table.state()), pyiceberg_rows(before))


def test_a_dry_run_and_doctor_change_nothing(lake):
    table = lake.table()
    before = contents(table.folder)
    report = table.dredger("compact", "--dry-run")
    assert (report["outcome"], report["files_removed"]) == ("dry-run", 3)
    assert "small-files" in [finding["code"] for finding in table.dredger("doctor", "--min-files", 3)["findings"]]
    table.dredger("maintain", "--dry-run", *cli.NO_RETENTION)
    assert contents(table.folder) == before


def test_all_rewrites_a_lone_file(lake):
    table = lake.table(batches=1)
    assert table.dredger("compact")["outcome"] == "nothing-to-do"
    assert table.dredger("compact", "--all")["files_removed"] == 1
    assert table.ids() == ids_of(0)


def test_a_table_without_snapshots(lake):
    table = lake.table(batches=0)
    before = contents(table.folder)
    report = table.dredger("maintain", *cli.NO_RETENTION)
    assert (report["compact"]["outcome"], report["vacuum"]["files_deleted"]) == ("nothing-to-do", 0)
    table.dredger("doctor")
    assert contents(table.folder) == before


def test_where_chooses_partitions(lake):
    table = lake.table(partitioned=True)
    assert table.dredger("compact", "--where", "p > 0")["files_removed"] == 3
    assert sorted(file["partition"]["p"] for file in table.state().data.values()) == [0, 0, 0, 1]
    assert table.ids() == ids_of(0, 1, 2)


@pytest.mark.parametrize(
    ("condition", "chosen"), [("p IS NULL", {None}), ("p=''", {""}), ("p IS NOT NULL", {"", "a/b"}), ("p < a", {""})]
)
def test_where_tells_an_empty_value_from_a_null(lake, condition, chosen):
    schema, values = pa.schema([("id", pa.int64()), ("p", pa.string())]), [None, "", "a/b"]
    table = lake.table(batches=0, partitioned=True, schema=schema)
    for _ in range(2):
        table.writer().append(pa.table([[1, 2, 3], values], schema))
    table.dredger("compact", "--where", condition)
    partitions = [file["partition"]["p"] for file in table.state().data.values()]
    assert {value for value in values if partitions.count(value) == 1} == chosen


def test_a_long_manifest_is_carried_over_whole_and_split_at_the_tables_size(lake):
    schema, ids = pa.schema([("id", pa.int64()), ("p", pa.int64())]), list(range(900))
    small_manifests = {"commit.manifest.target-size-bytes": "20000"}
    table = lake.table(batches=0, partitioned=True, schema=schema, properties=small_manifests)
    table.writer().append(pa.table([ids, ids], schema))
    table.writer().append(pa.table([[900], [0]], schema))
    before = table.state()
    assert table.dredger("compact")["files_removed"] == 2
    lengths = table.writer().inspect.manifests()["length"].to_pylist()
    assert len(lengths) > 1 and max(lengths) < 30_000
    assert_sound(before, table.state())
    assert table.ids() == [*ids, 900]


def test_the_tables_target_size_is_honoured(lake):
    table = lake.table(batches=0)
    writer = table.writer()
    for number in range(8):
        ids = range(number * 10_000, (number + 1) * 10_000)
        noise = [uuid.uuid5(uuid.NAMESPACE_OID, str(i)).hex for i in ids]
        writer.append(pa.table([list(ids), [0] * len(ids), noise], writer.schema().as_arrow()))
    table.update({"action": "set-properties", "updates": {"write.target-file-size-bytes": str(1 << 20)}})
    table.dredger("compact")
    files = table.state().data.values()
    assert 1 < len(files) < 8
    assert sum(file["record_count"] for file in files) == 80_000


def test_maintain_merges_small_manifests(lake):
    table = lake.table(batches=6, partitioned=True, properties={"commit.manifest.min-count-to-merge": "4"})
    before = table.state()
    table.dredger("maintain", *cli.UPKEEP_ONLY)
    after = table.state()
    assert (len(before.manifests), len(after.manifests)) == (6, 1)
    assert set(after.data) == set(before.data)
    assert_sound(before, after)
    assert table.ids() == ids_of(*range(6))


def test_a_damaged_file_is_named_and_the_rest_is_committed(lake):
    table = lake.table(partitioned=True)
    damaged = min((table.folder / "data" / "p=0").iterdir())
    sound = damaged.read_bytes()
    damaged.write_bytes(bytes(len(sound)))
    report = table.dredger("compact", status=1)
    assert damaged.name in str(report["failures"])
    assert [file["partition"]["p"] for file in table.state().data.values()].count(1) == 1
    damaged.write_bytes(sound)
    assert table.ids() == ids_of(0, 1, 2)


def test_recursive_takes_a_namespace_and_goes_on_past_a_failure(lake):
    refused = lake.table("a", properties={"write.location-provider.impl": "com.example.Locations"})
    tables = [lake.table("b"), lake.table("c")]
    report = cli.report("compact", lake.namespace, "--recursive", "--catalog", lake.url, status=1)
    assert (len(report["tables"]), report["failed"]) == (3, 1)
    assert [len(table.state().data) for table in (refused, *tables)] == [3, 1, 1]


@pytest.mark.parametrize("store", ["folder", "s3"])
def test_a_table_without_a_catalog(lake, storage, tmp_path, store):
    table = HadoopTable(storage, lake.namespace, "orders", str(tmp_path))
    if store == "s3":
        table = replace(table, warehouse=f"s3://{BUCKET}")
    copy = relocate(lake.table().folder, tmp_path / lake.namespace / "orders", table.folder)
    if store == "s3":
        for path, body in contents(copy).items():
            storage.aws.s3.put_object(Bucket=BUCKET, Key=str(path.relative_to(tmp_path)), Body=body)
    before, stored = table.state(), table.state().stored()
    variables = {**storage.aws.variables, "AWS_ALLOW_HTTP": "true"}
    for command in ("compact", "vacuum", "maintain"):
        assert "--catalog" in cli.report(command, table.folder, status=1, env=variables)["error"]
    assert before.stored() == stored

    table.dredger("maintain", *cli.NO_RETENTION, *(["--writers", "conditional"] if store == "s3" else []))
    after = table.state()
    assert (len(after.data), len(after.snapshots)) == (1, 1)
    assert not set(before.data) & after.stored()
    assert_sound(before, after)
    assert sorted(row["id"] for row in pyiceberg_rows(after)) == ids_of(0, 1, 2)


def test_a_folder_and_a_namespace_lead_to_the_same_tables(lake):
    tables = [lake.table(name) for name in "ab"]
    write_deltalake(lake.folder / "delta", batch(0))

    def names(*arguments):
        report = cli.report(*arguments, "--catalog", lake.url)
        return sorted(Path(entry["table"]).name for entry in report["tables"])

    assert names("doctor", lake.namespace) == ["a", "b"]
    assert names("doctor", lake.folder) == names("compact", lake.folder, "-r", "--dry-run") == ["a", "b", "delta"]
    assert cli.report("compact", tables[0].folder, "--catalog", lake.url)["outcome"] == "committed"
    assert [len(table.state().data) for table in tables] == [1, 3]


def test_a_month_must_be_spelled_as_one(lake):
    table = lake.table(batches=0, schema=pa.schema([("ts", pa.timestamp("us"))]))
    table.writer().update_spec().add_field("ts", MonthTransform(), "ts_month").commit()

    refused = table.dredger("compact", "--where", "ts_month < 2026-01-01", status=1)

    assert "write it like 2026-01" in refused["error"]
    assert table.dredger("compact", "--where", "ts_month < '2026-01'")["outcome"] == "nothing-to-do"
