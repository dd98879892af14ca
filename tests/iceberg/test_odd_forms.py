"""Tables in forms that are old or unusual, but that some engine writes and another reads."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

from iceberg.audit import assert_exact
from iceberg.catalogs import BUCKET, contents
from iceberg.edits import edit_lists, edit_manifests, edit_metadata, without_fields, without_ids
from iceberg.readers import assert_ids, pyiceberg_rows
from iceberg.relocate import relocate
from iceberg.small_tables import DAY, batch, ids_of, let_pass
from iceberg.state import State, plain
from support.cli import NO_RETENTION
from support.readers import assert_same_rows, comparable

FORMAT_1 = {"format-version": "1"}


def parquet_files(table):
    return {path for path in table.storage.listing(table.state().location.rstrip("/")) if path.endswith(".parquet")}


def assert_maintained(table, files_left):
    report = table.dredger("maintain", "--verify", *NO_RETENTION)
    after = table.state()
    assert report["compact"]["outcome"] == "committed"
    assert (len(after.data), len(after.snapshots)) == (files_left, 1)
    assert parquet_files(table) == set(map(plain, after.data))
    assert_ids(after, ids_of(0, 1, 2))
    assert_exact(after)
    return after


@pytest.mark.parametrize("version", ["1", "2"])
def test_manifests_and_lists_without_field_ids(lake, version):
    table = lake.table(partitioned=True, properties={"format-version": version})
    edit_manifests(table, schema=without_ids)
    edit_lists(table, schema=without_ids)
    assert_maintained(table, 2)
    assert table.writer().scan("p = 1 and id > 20").to_arrow()["id"].to_pylist() == [21, 23, 25, 27, 29]


def test_the_entries_of_a_manifest_without_field_ids_are_carried_over_whole(lake):
    table = lake.table(partitioned=True)
    kept = {path: file for path, file in table.state().data.items() if file["partition"]["p"] == 0}
    edit_manifests(table, schema=without_ids)
    table.dredger("compact", "--where", "p = 1")
    after = table.state()
    for name in ("partition", "sequence", "record_count", "lower_bounds", "upper_bounds", "null_value_counts"):
        assert {path: after.data[path][name] for path in kept} == {path: file[name] for path, file in kept.items()}
    assert_ids(after, ids_of(0, 1, 2))


@pytest.mark.parametrize("missing", [["_rows_count"], ["_count", "partitions"]], ids=["row counts", "any count"])
def test_format_1_with_lists_that_lack_counts(lake, missing):
    table = lake.table(partitioned=True, properties=FORMAT_1)
    edit_lists(table, schema=without_fields(*missing))
    assert_maintained(table, 2)


def as_first_written(table):
    """Format 1 before manifest lists, summaries, refs, and the lists of schemas and specs."""

    def change(metadata):
        metadata["schema"] = {"type": "struct", "fields": metadata["schemas"][-1]["fields"]}
        later = ["schemas", "current-schema-id", "partition-specs", "default-spec-id", "last-partition-id"]
        for name in [*later, "sort-orders", "default-sort-order-id", "refs", "metadata-log"]:
            del metadata[name]
        for snapshot in metadata["snapshots"]:
            path = snapshot.pop("manifest-list")
            snapshot["manifests"] = [listed["manifest_path"] for listed in table.storage.avro(path)]
            del snapshot["summary"], snapshot["schema-id"]
            Path(plain(path)).unlink()

    current = table.metadata_path()
    for older in set(Path(table.folder).glob("metadata/*.metadata.json")) - {Path(current)}:
        older.unlink()
    edit_metadata(table, change)
    return table


def test_format_1_with_manifests_named_in_the_snapshot(lake):
    assert_maintained(as_first_written(lake.without_catalog(lake.table(properties=FORMAT_1))), 1)


def test_vacuum_keeps_the_manifests_that_a_snapshot_names_itself(lake):
    table = lake.without_catalog(lake.table(properties=FORMAT_1))
    before = table.state()
    needed = {*before.data, *(listed["manifest_path"] for listed in before.manifests)}
    as_first_written(table)
    let_pass(lake.folder, 10 * DAY)

    assert table.dredger("vacuum")["snapshots_expired"] == 2

    assert needed <= lake.storage.listing(table.folder)


def without_ids_or_mapping(lake, batches):
    table = lake.table(batches=0)
    (table.folder / "data").mkdir()
    paths = [str(table.folder / "data" / f"export-{number}.parquet") for number in range(len(batches))]
    for path, rows in zip(paths, batches, strict=True):
        pq.write_table(rows, path)
    table.writer().add_files(paths)
    table.update({"action": "remove-properties", "removals": ["schema.name-mapping.default"]})
    return table, paths


def test_parquet_without_ids_or_a_name_mapping(lake):
    """Spark matches such columns by position, and DuckDB by name. Here the two agree."""
    table, _ = without_ids_or_mapping(lake, [batch(number) for number in range(3)])
    after = assert_maintained(table, 1)
    assert_same_rows(pyiceberg_rows(after), [row for number in range(3) for row in comparable(batch(number))])


def test_parquet_without_ids_whose_names_and_positions_disagree_is_left(lake):
    table, paths = without_ids_or_mapping(lake, [batch(0), batch(1), batch(2).select(["p", "id", "s"])])
    report = table.dredger("compact", status=None)
    assert set(paths) & set(table.state().data) == {paths[2]}
    assert Path(paths[2]).name in str(report)


def with_doubled_slashes(lake, warehouse):
    """In Glue. Its location ends in a slash, to which its writer has added another in every path."""
    written = lake.table()
    name = Path(written.metadata_path()).name
    folder = f"{warehouse}/{lake.namespace}/orders/"
    copy = relocate(written.folder, lake.folder / "copy", folder)
    lake.client.drop_table(written.identifier)
    (copy / "metadata" / "version-hint.text").unlink()
    (copy / "metadata" / "v4.metadata.json").rename(copy / "metadata" / name)
    for path, body in contents(copy).items():
        lake.storage.write(f"{folder}/{path.relative_to(copy)}", body)
    return lake.in_glue("orders", State(lake.storage, f"{folder}/metadata/{name}"))


def test_doubled_slashes_in_a_folder(lake):
    table = with_doubled_slashes(lake, f"file://{lake.folder}")
    let_pass(lake.folder, 10 * DAY)
    table.dredger("vacuum")
    assert_ids(table.state(), ids_of(0, 1, 2))
    assert_maintained(table, 1)


def test_doubled_slashes_in_keys(lake):
    """On S3 they are part of the key. PyIceberg cannot open such a key, so it judges only what Dredger leaves."""
    table = with_doubled_slashes(lake, f"s3://{BUCKET}")
    assert all("orders//data/" in path for path in parquet_files(table))
    table.dredger("vacuum", *NO_RETENTION)
    assert parquet_files(table) == set(table.state().data)
    assert_maintained(table, 1)
