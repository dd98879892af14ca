"""What Spark sees in a table."""

from collections.abc import Iterable, Mapping

from iceberg.catalogs import Table
from iceberg.state import State
from support.iceberg_spark import IcebergSpark
from support.readers import Rows, assert_same_rows

# Without these, times lose their microseconds.
FORMATS = "map('timestampFormat', '{0}XXX', 'timestampNTZFormat', '{0}')".format("yyyy-MM-dd HH:mm:ss.SSSSSS")
PLACE = ("_spec_id", "_partition")
LINEAGE = ("_row_id", "_last_updated_sequence_number")

Answers = dict[str, Rows]


def rows_query(source: object, hidden: Iterable[str] = (), where: str = "true") -> str:
    return f"select to_json(struct({', '.join(['*', *hidden])}), {FORMATS}) row from {source} where {where}"


def at(table: Table, version: object) -> str:
    """`version` is a snapshot's id, or the name of a branch or tag."""
    return f"{table} version as of {version!r}"


def ask(spark: IcebergSpark, queries: Mapping[str, str]) -> Answers:
    """As one query, which is several times as fast."""
    union = " union all ".join(f"select {i} query, row from ({query})" for i, query in enumerate(queries.values()))
    found = spark.sql(union)
    return {name: [{"row": each["row"]} for each in found if each["query"] == i] for i, name in enumerate(queries)}


def hidden_columns(state: State) -> list[str]:
    """Where each row is filed and, once it has one, its identity."""
    partitioned = any(spec["fields"] for spec in state.metadata.get("partition-specs", []))
    has_lineage = state.version == 3 and "first-row-id" in state.snapshot
    return [*(PLACE if partitioned else ()), *(LINEAGE if has_lineage else ())]


def assert_same_answers(actual: Answers, expected: Answers) -> None:
    for name, rows in expected.items():
        try:
            assert_same_rows(actual[name], rows)
        except AssertionError as error:
            raise AssertionError(f"Spark's answer changed for {name}: {error}") from None
