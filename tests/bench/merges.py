"""`dredger watch` with default settings, beside real Spark running one MERGE after another."""

import time
from pathlib import Path

from bench.harness import Bench
from bench.results import Row, Table, at_most
from bench.tables import row_count
from support import cli, log
from support.paths import binary
from support.spark import Spark, SparkError, start_spark

ROWS = 200_000
MERGES = 30
# Each MERGE updates one row in this many, and inserts a few.
ROWS_PER_UPDATE = 40
INSERTS = 100
PAUSE_SECONDS = 8
MIN_FILES = 30


def _merge(spark: Spark, table: Path, number: int) -> bool:
    """Whether it succeeded."""
    new = ROWS + number * INSERTS
    inserted = f"select id from range({new}, {new + INSERTS})"
    source = f"select id from range({number}, {ROWS}, {ROWS_PER_UPDATE}) union all {inserted}"
    try:
        spark.sql(
            f"merge into delta.`{table}` t using ({source}) s on t.id = s.id"
            " when matched then update set updates = updates + 1 when not matched then insert (id, updates)"
            " values (s.id, 0)"
        )
    except SparkError as error:
        if "CONCURRENT" not in str(error):
            raise
        return False
    return True


def _row_ids(spark: Spark, table: Path) -> object:
    spark.forget()
    return spark.sql(f"select sum(hash(id, _metadata.row_id)) from delta.`{table}` where id < {ROWS}")


def _row(spark: Spark, table: Path, pause_seconds: int) -> Row:
    properties = "'delta.enableDeletionVectors' = 'true', 'delta.enableRowTracking' = 'true'"
    rows = f"select id, 0 updates, uuid() pad from range(0, {ROWS}, 1, 4)"
    spark.sql(f"create table delta.`{table}` using delta tblproperties ({properties}) as {rows}")
    row_ids = _row_ids(spark, table)
    succeeded = most_files = 0
    with cli.background("watch", table, "--interval", "1s", program=binary(profile="release")):
        for number in range(MERGES):
            succeeded += _merge(spark, table, number)
            most_files = max(most_files, len(log.live_files(table)))
            time.sleep(pause_seconds)

    expected = {"rows": ROWS + succeeded * INSERTS, "updates": succeeded * ROWS // ROWS_PER_UPDATE}
    has_same_ids = _row_ids(spark, table) == row_ids
    (found,) = spark.sql(f"select count(*) rows, sum(updates) updates from delta.`{table}`")
    if found != expected or not has_same_ids:
        raise RuntimeError(f"{table} holds {found}, not {expected}, or its row ids have changed")
    vectors = [file["deletionVector"] for file in log.live_files(table) if file.get("deletionVector")]
    hidden = sum(vector["cardinality"] for vector in vectors)
    hidden_share = hidden / (hidden + row_count(table))
    return {
        "Pause": f"{pause_seconds} s",
        # Without pauses, the one job of the hour may fail one.
        f"Failed, of {MERGES}": at_most(MERGES - succeeded, 0 if pause_seconds else 1, "{}"),
        "Dredger's commits": str(len(log.our_versions(table))),
        "Rows hidden at the end": at_most(hidden_share, 0.3, "{:.0%}") if pause_seconds else f"{hidden_share:.0%}",
        "Most small files": at_most(most_files, 2 * MIN_FILES - 1, "{}") if pause_seconds else str(most_files),
    }


def merges(bench: Bench) -> list[Table]:
    settings = {"spark.sql.shuffle.partitions": "2", "spark.databricks.delta.snapshotPartitions": "2"}
    with start_spark(settings) as spark:
        return [[_row(spark, bench.scratch / f"merges-{pause}", pause) for pause in (PAUSE_SECONDS, 0)]]
