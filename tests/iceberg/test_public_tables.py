"""Tables that Impala, Hive, Trino, Flink and older Sparks wrote: each keeps its rows, or is refused."""

import csv
import os
from dataclasses import replace
from pathlib import Path

import pytest

from iceberg.audit import assert_only_needed_files_remain, assert_sound
from iceberg.catalogs import HadoopTable, contents
from iceberg.judge import hidden_columns
from iceberg.readers import READERS
from iceberg.relocate import relocate
from support import cli, tables
from support.paths import ROOT
from support.readers import assert_same_rows
from support.require import skip_or_fail

FOLDER = Path(os.environ.get("DREDGER_ICEBERG_TABLES_DIR") or ROOT.parent / "shared" / "iceberg-tables").absolute()
if not (FOLDER / "index.tsv").exists():
    skip_or_fail(f"the public Iceberg tables are not in {FOLDER}; set DREDGER_ICEBERG_TABLES_DIR")

INDEX = {row["name"]: row for row in csv.DictReader((FOLDER / "index.tsv").read_text().splitlines(), delimiter="\t")}
REFUSED = [name for name, row in INDEX.items() if row["rows"] == "-"]
MAINTAINED = [name for name in INDEX if name not in REFUSED]


def readers_that_count(rows, state):
    # DuckDB takes Trino's variants, which lack Parquet's annotation, for structs.
    if "variant" in [field["type"] for field in state.schema["fields"]]:
        return {}
    found = {}
    for reader, read in READERS.items():
        try:
            found[reader] = read(state)
        except Exception as error:
            print(f"{reader} cannot read {state.location}: {error}")
    return {reader: seen for reader, seen in found.items() if len(seen) == rows}


def judge(spark, table):
    relocate(FOLDER / table.name, Path(table.folder))
    before, rows = table.state(), int(INDEX[table.name]["rows"])
    # Spark cannot read a file whose recorded size is wrong, so the expected rows come from a corrected copy.
    original = replace(table, namespace="corrected")
    relocate(FOLDER / table.name, Path(original.folder), correct_sizes=True)
    columns = ", ".join(["*", *hidden_columns(before)])
    seen, others = spark.sql(f"select {columns} from {original}"), readers_that_count(rows, original.state())
    assert len(seen) == rows

    report = table.dredger("maintain", "--all", "--verify", *cli.NO_RETENTION)
    after = table.state()
    assert report["compact"]["outcome"] == "committed"
    assert_same_rows(spark.sql(f"select {columns} from {table}"), seen)
    for reader, expected in others.items():
        assert_same_rows(READERS[reader](after), expected)
    other_formats = {path for path, file in before.data.items() if file["file_format"].upper() != "PARQUET"}
    assert set(before.data) & set(after.data) == other_formats
    assert not after.deletes
    assert_sound(before, after)
    # These jobs stopped years ago, so only one that no other writer has followed keeps its snapshot.
    flinks = [before.snapshot] if "flink.job-id" in before.snapshot.get("summary", {}) else []
    assert set(after.snapshots) == {snapshot["snapshot-id"] for snapshot in [after.snapshot, *flinks]}
    assert_only_needed_files_remain(after, set(before.data))


@pytest.fixture(scope="module")
def verdicts(spark, storage, hadoop_warehouse, side_by_side):
    return side_by_side(lambda name: judge(spark, HadoopTable(storage, "public", name, str(hadoop_warehouse))))


@pytest.mark.parametrize("name", MAINTAINED)
def test_it_is_maintained_with_equal_rows(verdicts, name):
    verdicts[name].result()


@pytest.mark.parametrize("command", [["compact", "--all"], ["vacuum", *cli.NO_RETENTION]], ids=lambda words: words[0])
@pytest.mark.parametrize("refused", REFUSED)
def test_it_is_refused_untouched(tmp_path, refused, command):
    folder = relocate(FOLDER / refused, tmp_path / "table")
    before = contents(folder)
    assert "encrypt" in cli.report(*command, folder, "--catalog", "hadoop", status=1)["error"].lower()
    assert contents(folder) == before


def test_a_copy_that_records_another_location_is_refused(tmp_path):
    """This table's paths have no host, so even a Dredger that followed them would connect to nothing."""
    folder = tables.copy(FOLDER / "iceberg_partitioned", tmp_path / "table")
    before = contents(folder)
    error = cli.report("maintain", folder, "--catalog", "hadoop", *cli.NO_RETENTION, status=1)["error"]
    assert "/test-warehouse/" in error
    assert contents(folder) == before
