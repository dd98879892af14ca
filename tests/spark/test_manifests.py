"""Our symlink manifests, beside those of Spark's GENERATE."""

import shutil

import pytest

from spark.cases import name_of
from support import cli

PROPERTY = "tblproperties ('delta.compatibility.symlinkFormatManifest.enabled' = 'true')"
ODD_TEXTS = ["'a b:c/d%é+=#'", "'%25'", "null", "''", r"'[x]{y}^*?\\\'\"<|>'", r"'tab\there'"]
MOMENTS = ["timestamp'2026-01-02 03:04:05.5'", "null"]


def manifests(table):
    root = table / "_symlink_format_manifest"
    return {str(path.relative_to(root)): sorted(path.read_text().splitlines(True)) for path in root.rglob("manifest")}


def assert_as_spark_generates(spark, table):
    ours = manifests(table)
    shutil.rmtree(table / "_symlink_format_manifest")
    spark.sql(f"generate symlink_format_manifest for table {name_of(table)}")
    assert ours == manifests(table)


@pytest.mark.parametrize("partitioning", ["partitioned by (at, text)", ""], ids=["partitioned", "whole"])
def test_they_equal_sparks_after_compaction_and_vacuum(spark, tmp_path, partitioning):
    name = name_of(table := tmp_path / "t")
    spark.sql(f"create table {name} (id int, text string, at timestamp) using delta {partitioning} {PROPERTY}")
    for number in range(2):
        rows = [f"({number}, {text}, {moment})" for text in ODD_TEXTS for moment in MOMENTS]
        spark.sql(f"insert into {name} values {', '.join(rows)}")
    before = manifests(table)

    done = cli.report("compact", table)
    assert manifests(table).keys() == before.keys()
    assert all(lines != before[path] for path, lines in manifests(table).items())
    # Hadoop refuses a file whose old checksum is still beside it.
    assert list((table / "_symlink_format_manifest").rglob("*.crc")) == []
    assert_as_spark_generates(spark, table)

    shutil.rmtree(table / "_symlink_format_manifest")
    vacuumed = cli.report("vacuum", table, *cli.NO_RETENTION)
    assert vacuumed["files_deleted"] >= done["files_removed"] > 0
    assert_as_spark_generates(spark, table)
