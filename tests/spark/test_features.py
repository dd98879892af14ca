"""Spark writes a table, Dredger maintains it, and Spark judges the result."""

import json

import pyarrow.parquet as pq
import pytest

from spark.cases import CASES, name_of
from spark.queries import extremes, observe, rows_query, unfiltered
from support import cli, log
from support.marks import extended_except
from support.readers import assert_same_rows
from support.statistics import assert_true_statistics

LAYOUTS = {"sort": ["--sort", "k,id"], "zorder": ["--zorder", "k,id"], "vorder": ["--vorder"]}
WITH_LAYOUTS = [(name, layout) for name in CASES for layout in LAYOUTS if name != "clustering" or layout == "vorder"]
# A layout decodes and moves every row, so these are the features that it could get wrong by itself.
TELLING = [
    *(("types", layout) for layout in LAYOUTS),
    ("legacy-format-and-codecs", "sort"),
    ("deletion-vectors", "zorder"),
    ("column-mapping-id", "sort"),
    ("row-tracking", "zorder"),
    ("row-tracking-backfilled", "vorder"),
    ("type-widening", "sort"),
    ("shredded-variant", "zorder"),
    ("clustering", "vorder"),
]


def maintain_down_to_our_checkpoint(spark, table, *flags):
    log.make_checkpoint_due(table)
    done = cli.report("maintain", table, "--verify", *cli.NO_RETENTION, *cli.NO_SETTLING, *flags)
    assert done["log"]["checkpoint"] == log.latest_version(table)
    assert done["vacuum"]["deleted"]["removed"]["files"] >= 2
    assert log.our_files(table) == log.live_files(table)
    assert_true_statistics(table, log.live_files(table))
    log.drop_log_before(table, done["log"]["checkpoint"])
    spark.forget()


def assert_spark_can_merge_and_optimize(spark, name, table, seen):
    target, ids = name_of(table), [json.loads(row["row"])["id"] for row in unfiltered(seen)]
    update = "" if "append-only" in name else "when matched then update set k = -1"
    spark.sql(
        f"merge into {target} t using (select explode(array({ids[0]}L, 1000L)) id) s on t.id = s.id {update}"
        " when not matched then insert (id, k) values (s.id, -1)"
    )
    spark.sql(f"optimize {target}")
    (found,) = spark.sql(f"select count(*) total, sum(id) ids, count_if(k = -1) merged from {target}")
    assert found == {"total": len(ids) + 1, "ids": sum(ids) + 1000, "merged": 2 if update else 1}


@pytest.mark.parametrize("name", CASES)
def test_spark_sees_no_difference(spark, written, name):
    (table, seen), case = written(name), CASES[name]
    version, rows = log.latest_version(table), [json.loads(row["row"]) for row in unfiltered(seen)]

    compacted = cli.report("compact", table, "--verify")
    assert compacted["outcome"] == "committed"
    assert compacted["rows"] == len(rows)
    (ours,) = spark.sql(f"describe history {name_of(table)} limit 1")
    assert (ours["version"], ours["operation"], ours["readVersion"]) == (version + 1, "OPTIMIZE", version)
    assert ours["operationMetrics"]["numRemovedFiles"] == str(compacted["files_removed"])
    earlier = spark.sql(rows_query(case, f"{name_of(table)} version as of {version}"))
    assert_same_rows(earlier, unfiltered(seen))

    maintain_down_to_our_checkpoint(spark, table)
    assert_same_rows(observe(spark, case, table), seen)
    ids, keys = [row["id"] for row in rows], [row["k"] for row in rows]
    assert list(extremes(spark, table)[0].values()) == [len(rows), min(ids), max(ids), min(keys), max(keys)]
    assert_spark_can_merge_and_optimize(spark, name, table, seen)


@pytest.mark.parametrize(("name", "layout"), extended_except(WITH_LAYOUTS, TELLING))
def test_spark_sees_no_difference_with_a_layout(spark, written, name, layout):
    table, seen = written(name)
    maintain_down_to_our_checkpoint(spark, table, *LAYOUTS[layout])
    assert_same_rows(observe(spark, CASES[name], table), seen)
    if name == "row-tracking":
        assert_spark_can_merge_and_optimize(spark, name, table, seen)


def test_the_inputs_are_as_awkward_as_intended(written):
    """A new Spark could quietly stop writing what these cases exist to cover."""

    def footers(name):
        table, _ = written(name)
        return [pq.read_metadata(log.data_path(table, file)) for file in log.live_files(table)]

    legacy = footers("legacy-format-and-codecs")
    assert len({footer.row_group(0).column(0).compression for footer in legacy}) >= 4
    kinds = {column.path: column.physical_type for column in legacy[0].schema}
    assert (kinds["ts"], kinds["d7"], kinds["list.bag.array.x"]) == ("INT96", "FIXED_LEN_BYTE_ARRAY", "INT64")
    assert all(b"org.apache.spark.legacyDateTime" in footer.metadata for footer in footers("legacy-calendar"))
    layouts = {
        tuple(c.path for c in footer.schema if "typed_value" in c.path) for footer in footers("shredded-variant")
    }
    assert len(layouts) >= 4
    assert list(written("append-only-and-multi-part-checkpoint")[0].glob("_delta_log/*.checkpoint.0*.0*.parquet"))
    assert list(written("commit-timestamps-and-v2-checkpoint")[0].glob("_delta_log/_sidecars/*.parquet"))
    assert any(file.get("deletionVector") for file in log.live_files(written("deletion-vectors")[0]))
