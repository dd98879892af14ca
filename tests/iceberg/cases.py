"""The tables that Spark writes: between them, every feature of each format version that it can write."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from iceberg.audit import columns_by_id
from iceberg.catalogs import BUCKET, Table
from iceberg.state import EQUALITY_DELETES, POSITION_DELETES, State
from support.cli import Json
from support.iceberg_spark import IcebergSpark

Columns = Mapping[str, str]
STRING = {"s string": "concat('row ', id)"}
BATCH = 20


@dataclass(frozen=True)
class Insert:
    """Twenty more rows, in two files for each partition. `values` replaces the case's own."""

    values: str | None = None
    into: str = ""


@dataclass(frozen=True)
class DeleteEqual:
    """An equality delete file."""

    columns: str
    rows: Sequence[Sequence[object]]
    partition: Sequence[object] = ()
    spec: int = 0


@dataclass(frozen=True)
class AddColumn:
    """Of a type that SQL lacks, or with its initial and its write default."""

    name: str
    kind: str
    defaults: tuple[object, object] | None = None


Step = str | Insert | DeleteEqual | AddColumn | Callable[[Path], object]


@dataclass(frozen=True)
class Case:
    """Every table has the columns id and k, then `columns`: each one's declaration, and its value.

    In SQL, $t is the table, $name its name within $catalog, and $scratch a folder of the case's own.
    """

    version: int = 2
    catalog: str = "rest"
    columns: Columns = field(default_factory=lambda: STRING)
    clause: str = ""
    properties: Mapping[str, str] = field(default_factory=dict)
    steps: Sequence[Step] = (Insert(), Insert())
    filters: Sequence[str] = ()
    flags: Sequence[str] = ()
    # Kinds of delete file that Spark must have written, lest a new Spark quietly stop.
    deletes: Sequence[str] = ()
    # Whether Dredger is to leave some data files as they are.
    partly: bool = False
    # The other readers that fail on the table, or misread it, as Spark wrote it.
    unreadable_by: Sequence[str] = ()
    # Whether Spark can rewrite the manifests even of the table as it wrote it.
    spark_rewrites_manifests: bool = True
    # Given the table before and after `compact`, and the report.
    check: Callable[[State, State, Json], None] | None = None


def delete_kind(file: Json) -> str:
    if file["content"] == EQUALITY_DELETES:
        return "equality"
    assert file["content"] == POSITION_DELETES
    return "vector" if file["file_format"].upper() == "PUFFIN" else "position"


def build(spark: IcebergSpark, case: Case, table: Table, scratch: Path) -> None:
    def run(statement: str) -> None:
        words = {"t": table, "name": table.identifier, "catalog": table.catalog, "scratch": scratch}
        spark.sql(re.sub(r"\$([a-z]+)", lambda word: str(words[word[1]]), statement))

    # Without a distribution, each of an insert's two tasks writes files of its own.
    properties = {"format-version": case.version, "write.distribution-mode": "none", **case.properties}
    listed = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
    columns = ", ".join(["id bigint", "k int", *case.columns])
    run(f"create table $t ({columns}) using iceberg {case.clause} tblproperties ({listed})")
    first = 0
    for step in case.steps:
        if isinstance(step, str):
            run(step)
        elif isinstance(step, Insert):
            values = step.values or ", ".join(case.columns.values())
            source = f"range({first}, {first + BATCH}, 1, 2)"
            run(f"insert into $t{step.into} select id, int(id * 7 % 20), {values} from {source}")
            first += BATCH
        elif isinstance(step, DeleteEqual):
            spark.delete_equal(str(table), step.columns, step.rows, step.spec, step.partition)
        elif isinstance(step, AddColumn) and step.defaults:
            spark.add_default(str(table), step.name, step.kind, *step.defaults)
        elif isinstance(step, AddColumn):
            spark.add_column(str(table), step.name, step.kind)
        else:
            step(scratch)


def cycle(*values: str, every: int = 1) -> str:
    return f"element_at(array({', '.join(values)}), int(id div {every} % {len(values)}) + 1)"


def alter(change: str) -> str:
    return f"alter table $t {change}"


def set_property(name: str, value: object) -> str:
    return alter(f"set tblproperties ('{name}' = '{value}')")


def new_files(before: State, after: State) -> list[Json]:
    return [file for path, file in after.data.items() if path not in before.data]


MERGE_ON_READ = {f"write.{command}.mode": "merge-on-read" for command in ("delete", "update", "merge")}
DELETE, DELETE_MORE = "delete from $t where id % 5 = 1", "delete from $t where id % 7 = 2"
UPDATE = "update $t set k = k + 100 where id % 6 = 0"
PARTS = {"p int": "int(id % 2)", **STRING}
BY_P = "partitioned by (p)"
HIGHEST = "\U0010ffff"

PRIMITIVES = {
    "flag boolean": cycle("true", "false", "null"),
    "i int": cycle("-2147483648", "2147483647", "null", "0"),
    "l bigint": cycle("-9223372036854775808L", "9223372036854775807L", "null"),
    "f float": cycle("float('nan')", "float('-0.0')", "float(1.5)", "null", "float('inf')"),
    "d double": cycle("double('-inf')", "double('nan')", "0d", "null", "-1e300d"),
    "nans double": "double('nan')",
    "late_nan double": "if(id = 37, double('nan'), double(id))",
    "zeros double": cycle("double('-0.0')", "0d", every=10),
    "d1 decimal(1, 0)": "id % 19 - 9",
    "d9 decimal(9, 2)": "(id - 20) * 1.28",
    "d18 decimal(18, 4)": "(id - 20) * 1234567890.1234",
    "d38 decimal(38, 10)": cycle("9999999999999999999999999999.9999999999", "-0.0000000128", "null"),
    "day date": cycle("date'0001-01-01'", "date'1582-10-10'", "date'1969-12-31'", "date'9999-12-31'", "null"),
    "ts timestamp": "timestamp_micros((id - 20) * 100000000000007)",
    "ntz timestamp_ntz": "cast(timestamp_micros((id - 20) * 1000001) as timestamp_ntz)",
    "s string": cycle("''", "'é'", "null", "'zebra'", "'😀'", "'\uffee'"),
    "long string": "concat(repeat('é', 15), '😀', repeat('x', 200), id)",
    "highest string": f"concat(repeat('{HIGHEST}', 20), id)",
    "carry string": f"concat('a', repeat('{HIGHEST}', 20), id)",
    "surrogate string": "concat(repeat('a', 15), '\ud7ff', id)",
    "b binary": cycle("x''", "x'00'", "null", "unhex(repeat('ff', 20))", "x'80'"),
    "nothing string": "null",
    "required int not null": "int(id)",
}
PRIMITIVE_FILTERS = (
    *("isnan(late_nan)", "f > 2", "d < 0", "d9 < -1.28", "ts < timestamp'1960-01-01'", "s > 'zebra'"),
    *("long >= concat(repeat('é', 15), '😀', repeat('x', 200), 7)", f"carry > 'a{HIGHEST * 20}'"),
)
NESTED = {
    "st struct<a: int, deep: struct<x: double, y: string>>": (
        "if(id % 4 = 0, null, named_struct('a', int(id), 'deep',"
        " if(id % 3 = 0, null, named_struct('x', if(id = 5, double('nan'), id / 2), 'y', string(id)))))"
    ),
    "list array<struct<x: int, y: string>>": (
        cycle("array(named_struct('x', int(id), 'y', 'y'), null)", "array()", "null")
    ),
    "grid array<array<int>>": "array(array(int(id), null), array(), null)",
    "m map<string, struct<v: int, w: array<string>>>": (
        "if(id % 5 = 0, null, map('a', named_struct('v', int(id), 'w', array('w')), string(id), null))"
    ),
}
MOMENT = cycle("timestamp'1969-12-31 23:59:59.999999'", "timestamp'2026-03-01 00:00:00'", "null")
TRANSFORMED = {
    **{f"{name} timestamp": MOMENT for name in ("y", "m", "d", "h")},
    "day date": f"date({MOMENT})",
    "ntz timestamp_ntz": f"cast({MOMENT} as timestamp_ntz)",
    "s string": cycle("concat('é😀', id)", "'a'", "null"),
    "n int": cycle("int(-1 - id % 5)", "int(id % 10)", "null"),
    "amount decimal(9, 2)": cycle("-0.01", "12.34", "null"),
    "b binary": cycle("x'ff0001'", "x'00'", "null"),
    "key string": cycle("'a'", "'b'", "null"),
}
TRANSFORMS = (
    "partitioned by (years(y), months(m), days(d), hours(h), days(day), hours(ntz), truncate(2, s), truncate(10, n),"
    " truncate(50, amount), truncate(2, b), bucket(4, key), bucket(3, amount))"
)
TRANSFORM_FILTERS = (
    *("y < timestamp'1970-01-01'", "h = timestamp'2026-03-01'", "day = date'1969-12-31'", "d is null"),
    *("s like 'é😀1%'", "n = -3", "amount = -0.01", "key = 'b'"),
)
IDENTITIES = {
    "flag boolean": cycle("true", "false", "null", "true"),
    "l bigint": cycle("-9223372036854775808L", "1L", "null", "1L"),
    "f float": cycle("float('nan')", "float(1.1)", "null", "float('-inf')"),
    "d double": cycle("1e300d", "double('nan')", "null", "-1.1d"),
    "amount decimal(20, 3)": cycle("-1.280", "12345678901234567.890", "null", "0"),
    "day date": cycle("date'1969-12-31'", "date'2026-01-01'", "null", "date'0001-01-01'"),
    "ts timestamp": cycle("timestamp_micros(-1)", "timestamp_micros(1)", "null", "timestamp_micros(0)"),
    "ntz timestamp_ntz": cycle("timestamp_ntz'2026-01-01 01:02:03.000004'", "null"),
    "b binary": cycle("x'ff'", "x'00'", "null", "x'2f'"),
}
ODD_VALUES = ("null", "''", "'null'", "'a/b=c'", "'100% + 1'", "'%2F'", "'..'", "'é 😀'", "'_#?:*'", "' '")
VARIANTS = cycle(
    'parse_json(concat(\'{"a": \', id, \', "b": {"c": [1, "x", null]}}\'))',
    'parse_json(\'{"a": "text"}\')',
    "parse_json('null')",
    "null",
    "parse_json(string(id * 1.5))",
)
SPEC_EVOLUTION = (
    Insert(),
    alter("add partition field p"),
    Insert(),
    alter("add partition field bucket(2, id)"),
    Insert(),
    alter("drop partition field p"),
    Insert(),
)
EQUALITY = (
    Insert(),
    DeleteEqual("id", [[1], [12], [25]]),
    # Row 25 comes after its delete, and stays.
    Insert(),
    DeleteEqual("k,s", [[14, "row 2"], [1, None], [0, "row 1"]]),
    DeleteEqual("s", [["row 38"]]),
)
NULLABLE = {"s string": "if(id % 3 = 0, null, concat('row ', id))"}
SORTABLE = {
    "s string": "if(id % 7 = 0, null, concat(char(97 + id * 5 % 3), id))",
    "d double": cycle("double('nan')", "1d", "null", "-1d"),
    "ts timestamp": "timestamp_seconds(id * 11 % 7 * 40000)",
}
ROW_CHANGES = (Insert(), Insert(), DELETE, UPDATE, Insert(), DELETE_MORE)


def write_foreign_files(scratch: Path) -> None:
    """As Hive would: no field ids, no partition column, INT96 times, and columns in any order."""
    for number in range(4):
        ids = range(1000 + number * 5, 1005 + number * 5)
        columns = {
            "id": pa.array(ids, pa.int64()),
            "k": pa.array([i % 20 for i in ids], pa.int32()),
            "s": [f"foreign {i}" for i in ids],
            "ts": pa.array([i * 1000001 for i in ids], pa.timestamp("us", "UTC")),
            "st": pa.array([{"a": i, "b": [str(i)]} for i in ids]),
        }
        folder = scratch / "foreign" / f"p={number % 2}"
        folder.mkdir(parents=True, exist_ok=True)
        rows = pa.table(columns if number < 2 else dict(reversed(columns.items())))
        pq.write_table(rows, folder / f"{number}.parquet", use_deprecated_int96_timestamps=True, store_schema=False)


def has_the_tables_order(before: State, after: State, report: Json) -> None:
    """The audit checks the rows of any file that claims an order."""
    assert {file["sort_order_id"] for file in after.data.values()} == {after.metadata["default-sort-order-id"]} != {0}


def claims_no_order(before: State, after: State, report: Json) -> None:
    assert not any(file.get("sort_order_id") for file in after.data.values())


def is_sorted_by_k(before: State, after: State, report: Json) -> None:
    claims_no_order(before, after, report)
    for path in after.data:
        columns = columns_by_id(after.storage.parquet(path))
        keys = list(zip(columns[2], columns[1], strict=True))
        assert keys == sorted(keys)


def touched_only_partition_one(before: State, after: State, report: Json) -> None:
    assert [file["partition"] for file in new_files(before, after)] == [{"p": 1}]
    assert {path for path, file in before.data.items() if file["partition"] == {"p": 0}} < set(after.data)
    assert after.deletes
    assert all(file["partition"] != {"p": 1} for file in after.deletes)


def left_other_formats_alone(before: State, after: State, report: Json) -> None:
    others = {path for path, file in before.data.items() if file["file_format"] != "PARQUET"}
    assert {before.data[path]["file_format"] for path in others} == {"ORC", "AVRO"}
    assert set(before.data) & set(after.data) == others
    assert re.search("orc|avro", str(report["warnings"]), re.IGNORECASE)


def has_hashed_folders(before: State, after: State, report: Json) -> None:
    for path in after.data:
        assert re.search(r"/data/[01]{4}/[01]{4}/[01]{4}/[01]{8}/p=\d/[^/]+$", path)


def has_a_bloom_filter(before: State, after: State, report: Json) -> None:
    for path in after.data:
        assert after.storage.parquet(path).metadata.row_group(0).column(2).bloom_filter_offset


def has_a_short_log(before: State, after: State, report: Json) -> None:
    logged = [entry["metadata-file"] for entry in after.metadata["metadata-log"]]
    assert len(logged) == 2
    assert len([path for path in after.stored() if path.endswith(".metadata.json")]) == 3


def has_hives_columns_still(before: State, after: State, report: Json) -> None:
    assert "schema.name-mapping.default" in before.properties
    assert sum("/foreign/" in path for path in before.data) == 4


def is_shredded_in_several_ways(before: State, after: State, report: Json) -> None:
    assert len({tuple(column.path for column in before.storage.parquet(path).schema) for path in before.data}) >= 3


PRIMITIVE_TYPES = Case(columns=PRIMITIVES, filters=PRIMITIVE_FILTERS)
POSITIONS = Case(columns=PARTS, clause=BY_P, properties=MERGE_ON_READ, steps=ROW_CHANGES, deletes=["position"])
VECTORS = replace(POSITIONS, version=3, deletes=["vector"])
ONE_PARTITION = ("--where", "p=1")

CASES = {
    "primitives_v1": replace(PRIMITIVE_TYPES, version=1),
    "primitives_v2": PRIMITIVE_TYPES,
    "primitives_v3": replace(
        PRIMITIVE_TYPES, version=3, properties=MERGE_ON_READ, steps=[Insert(), Insert(), DELETE], deletes=["vector"]
    ),
    "uuid_and_fixed": Case(
        steps=[
            Insert(),
            AddColumn("u", "uuid"),
            AddColumn("x", "fixed[3]"),
            Insert("'s', concat(hex(id % 16), '0000000-0000-4000-8000-0000000000', id), unhex(concat('ff00', id))"),
        ],
        filters=["x = x'ff0025'", "u is null"],
    ),
    # Java orders these two the other way round.
    "uuid_partitions": Case(
        steps=[
            AddColumn("u", "uuid"),
            alter("add partition field u"),
            *[Insert("'s', concat(if(id % 2 = 0, '1', 'f'), '0000000-0000-4000-8000-000000000000')")] * 2,
        ],
        spark_rewrites_manifests=False,
        filters=[f"u = '{first}0000000-0000-4000-8000-000000000000'" for first in "1f"],
    ),
    "nested": Case(
        columns=NESTED,
        properties=MERGE_ON_READ,
        steps=[Insert(), DELETE, Insert()],
        filters=["st.a = 7", "st.deep.y is null", "isnan(st.deep.x)", "list is null"],
        deletes=["position"],
    ),
    "transforms_v1": Case(version=1, columns=TRANSFORMED, clause=TRANSFORMS, filters=TRANSFORM_FILTERS),
    "transforms_v3": Case(version=3, columns=TRANSFORMED, clause=TRANSFORMS, filters=TRANSFORM_FILTERS),
    "identity_partitions": Case(
        columns=IDENTITIES,
        clause=f"partitioned by ({', '.join(column.split()[0] for column in IDENTITIES)})",
        filters=["isnan(f)", "d < 0", "amount = -1.28", "amount > 1", "ts < timestamp'1970-01-01'", "b = x'ff'"],
    ),
    "odd_partition_values": Case(
        columns={"p string": cycle(*ODD_VALUES), "`a b.c` int": "1"},
        clause="partitioned by (p, `a b.c`)",
        steps=[Insert()],
        filters=["p is null", "p = ''", "p = 'null'", "p = '%2F'"],
    ),
    "odd_partition_values_on_s3": Case(
        columns={"p string": cycle(*ODD_VALUES)},
        clause=f"{BY_P} location 's3://{BUCKET}/rest/odd'",
        steps=[Insert()],
    ),
    # In version 1 a dropped field stays, with the transform `void`.
    "spec_evolution_v1": Case(version=1, columns=PARTS, steps=SPEC_EVOLUTION, filters=["p = 1", "id = 47"]),
    "spec_evolution_v2": Case(
        columns=PARTS,
        properties=MERGE_ON_READ,
        steps=[*SPEC_EVOLUTION, DELETE],
        filters=["p = 1", "id = 47"],
        deletes=["position"],
    ),
    "schema_evolution": Case(
        columns={
            "p int": "int(id % 2)",
            "a string": "'first a'",
            "b string": "'first b'",
            "gone string": "'dropped'",
            "n int": "int(-id)",
            "f float": "float(id / 3)",
            "amount decimal(7, 2)": "id * -1.01",
        },
        clause=BY_P,
        steps=[
            Insert(),
            *(alter(f"rename column {old} to {new}") for old, new in (("a", "c"), ("b", "a"), ("c", "b"))),
            alter("drop column gone"),
            alter("add column gone string"),
            *(alter(f"alter column {name} type bigint") for name in "pn"),
            alter("alter column f type double"),
            alter("alter column amount type decimal(22, 2)"),
            alter("alter column amount after p"),
            Insert("id % 2, id * 1e17, 'b', 'a', id * 10000000000, id / 3, 'added again'"),
        ],
        filters=["n < -10", "f < 2", "amount < -5", "gone is null", "a = 'first b'", "p = 1"],
    ),
    "nested_schema_evolution": Case(
        columns=NESTED,
        steps=[
            Insert(),
            alter("rename column st.deep.y to z"),
            alter("drop column st.a"),
            alter("add columns (st.a string, list.element.z date, fresh struct<q: array<int>>)"),
            alter("drop column list.element.y"),
            *(alter(f"alter column {name} type bigint") for name in ("list.element.x", "m.value.v")),
            alter("alter column grid.element.element type bigint"),
            Insert(
                "named_struct('deep', named_struct('x', 1d, 'z', 'z'), 'a', 'a'),"
                " array(named_struct('x', id, 'z', date'2026-01-01')), array(array(id * 10000000000)),"
                " map('k', named_struct('v', id, 'w', array('w'))), named_struct('q', array(1))"
            ),
        ],
        filters=["st.a is null", "st.deep.z = '7'", "fresh is null"],
    ),
    "name_mapping": Case(
        columns={
            **STRING,
            "ts timestamp": "timestamp_micros(id)",
            "st struct<a: bigint, b: array<string>>": "named_struct('a', id, 'b', array('b'))",
            "p int": "int(id % 2)",
        },
        clause=BY_P,
        properties={"write.data.path": "$scratch"},
        steps=[
            write_foreign_files,
            "call $catalog.system.add_files('$name', '`parquet`.`$scratch/foreign`')",
            alter("rename column s to renamed"),
            Insert(),
        ],
        filters=["p = 1", "renamed = 'foreign 1007'", "st.a > 1010"],
        check=has_hives_columns_still,
    ),
    "sort_order": Case(
        columns=SORTABLE,
        steps=[Insert(), Insert(), alter("write ordered by d desc nulls last, s asc nulls last, id")],
        check=has_the_tables_order,
    ),
    "small_files_that_spark_has_sorted": Case(
        steps=[alter("write locally ordered by id"), Insert(), Insert()], check=has_the_tables_order
    ),
    "sort_order_with_transforms": Case(
        version=3,
        columns=SORTABLE,
        steps=[
            Insert(),
            Insert(),
            alter("write ordered by bucket(2, k), days(ts) desc, truncate(1, s) desc nulls first, id desc"),
        ],
        check=has_the_tables_order,
    ),
    "sort_order_that_ends_in_a_transform": Case(
        columns=SORTABLE,
        steps=[Insert(), Insert(), alter("write ordered by d, days(ts) desc")],
        check=has_the_tables_order,
    ),
    "sort_flag": replace(
        VECTORS,
        steps=[Insert(), Insert(), DELETE, alter("write ordered by s desc")],
        flags=["--sort", "k,id"],
        check=is_sorted_by_k,
    ),
    "zorder_flag": replace(
        POSITIONS, steps=[Insert(), Insert(), DELETE], flags=["--zorder", "k,id"], check=claims_no_order
    ),
    "vorder_flag": Case(version=3, columns={**NESTED, **SORTABLE}, flags=["--vorder"]),
    "position_deletes_by_file": replace(POSITIONS, properties={**MERGE_ON_READ, "write.delete.granularity": "file"}),
    "position_deletes_by_partition": replace(
        POSITIONS, properties={**MERGE_ON_READ, "write.delete.granularity": "partition"}
    ),
    "position_deletes_in_one_partition": replace(
        POSITIONS,
        steps=[Insert(), Insert(), DELETE],
        flags=ONE_PARTITION,
        partly=True,
        check=touched_only_partition_one,
    ),
    "a_partition_with_every_row_deleted": replace(
        POSITIONS, steps=[Insert(), Insert(), "delete from $t where id % 2 = 1 or id % 1000 < 10"]
    ),
    # DuckDB drops the rows that have a null in a compared column.
    "equality_deletes_with_nulls": Case(
        columns=NULLABLE, steps=EQUALITY, deletes=["equality"], unreadable_by=["pyiceberg", "duckdb"]
    ),
    "equality_deletes_and_vectors": Case(
        version=3,
        properties=MERGE_ON_READ,
        steps=[*EQUALITY[:3], DELETE_MORE],
        deletes=["equality", "vector"],
        unreadable_by=["pyiceberg"],
    ),
    # DuckDB applies a delete to the other partition too.
    "equality_deletes_by_partition_and_global": Case(
        columns=PARTS,
        steps=[
            alter("add partition field p"),
            Insert(),
            Insert(),
            # Row 4 is in the other partition, and stays.
            DeleteEqual("id", [[3], [4]], partition=[1], spec=1),
            DeleteEqual("id", [[6], [7]], partition=[0], spec=1),
            DeleteEqual("id", [[10], [11]]),
        ],
        flags=ONE_PARTITION,
        partly=True,
        deletes=["equality"],
        unreadable_by=["pyiceberg", "duckdb"],
        check=touched_only_partition_one,
    ),
    # DuckDB crashes.
    "equality_deletes_on_changed_columns": Case(
        columns={"n int": "int(id)", "gone string": "string(id)"},
        steps=[
            Insert(),
            DeleteEqual("n", [[2]]),
            DeleteEqual("gone", [["3"]]),
            alter("alter column n type bigint"),
            alter("drop column gone"),
            Insert("id"),
        ],
        deletes=["equality"],
        unreadable_by=["pyiceberg", "duckdb"],
    ),
    "deletion_vectors": VECTORS,
    # The vectors of both partitions share a Puffin file.
    "deletion_vectors_in_one_partition": replace(
        VECTORS, steps=[Insert(), Insert(), DELETE], flags=ONE_PARTITION, partly=True, check=touched_only_partition_one
    ),
    "row_lineage": Case(
        version=3,
        steps=[Insert(), Insert(), "update $t set k = 100 where id in (3, 25)", Insert()],
        filters=["_row_id between 2 and 12", "_last_updated_sequence_number = 3"],
    ),
    "upgraded_to_v3": replace(
        POSITIONS,
        steps=[Insert(), DELETE, set_property("format-version", 3), Insert(), "delete from $t where id in (2, 23)"],
        deletes=["position", "vector"],
    ),
    "upgraded_to_v3_without_row_ids_yet": replace(
        POSITIONS, steps=[Insert(), Insert(), DELETE, set_property("format-version", 3)]
    ),
    "upgraded_from_v1": replace(
        POSITIONS, version=1, steps=[Insert(), Insert(), set_property("format-version", 2), DELETE]
    ),
    "variant": Case(
        version=3,
        columns={"v variant": VARIANTS},
        properties=MERGE_ON_READ,
        steps=[Insert(), Insert(), DELETE],
        filters=["try_variant_get(v, '$.a', 'int') = 5", "v is null"],
        unreadable_by=["pyiceberg"],
    ),
    "shredded_variant": Case(
        version=3,
        columns={"v variant": VARIANTS},
        steps=[
            Insert(),
            set_property("write.parquet.shred-variants", "true"),
            Insert("parse_json(concat('{\"a\": ', id, '}'))"),
            Insert('parse_json(concat(\'{"a": "x", "b": [\', id, \']}\'))'),
        ],
        filters=["try_variant_get(v, '$.a', 'int') = 25"],
        partly=True,
        unreadable_by=["pyiceberg"],
        check=is_shredded_in_several_ways,
    ),
    "defaults": Case(
        version=3,
        steps=[
            Insert(),
            AddColumn("n", "int", (7, 8)),
            AddColumn("word", "string", ("initial", "write")),
            AddColumn("amount", "decimal(9, 2)", ("-1.50", "2.00")),
            AddColumn("day", "date", ("1969-12-31", "2026-01-01")),
            AddColumn("ts", "timestamptz", ("2026-01-01T00:00:00.000001+00:00", "2027-01-01T00:00:00+00:00")),
            AddColumn("d", "double", (1.5, 2.5)),
            AddColumn("flag", "boolean", (True, False)),
            Insert("'s', if(id % 2 = 0, null, 1), null, null, null, null, null, null"),
        ],
        filters=["n = 7", "word is null"],
    ),
    "nested_defaults": Case(
        version=3,
        columns={
            "st struct<a: int>": "if(id % 3 = 0, null, named_struct('a', int(id)))",
            "items array<struct<a: int>>": "array(named_struct('a', int(id)), null)",
        },
        steps=[
            Insert(),
            AddColumn("st.n", "int", (7, 8)),
            AddColumn("st.d", "double", (0.30000000000000004, 2.5)),
            AddColumn("items.element.word", "string", ("initial", "write")),
            Insert("named_struct('a', 1, 'n', nullif(int(id % 2), 0), 'd', 1d), array(struct(1 a, 'w' word))"),
        ],
        filters=["st.n = 7", "st.n is null"],
    ),
    "object_storage_layout": Case(
        columns=PARTS, clause=BY_P, properties={"write.object-storage.enabled": "true"}, check=has_hashed_folders
    ),
    "data_and_metadata_paths": Case(
        steps=[
            Insert(),
            alter("set tblproperties ('write.data.path' = '$scratch/d', 'write.metadata.path' = '$scratch/m')"),
            Insert(),
        ],
    ),
    # DuckDB crashes.
    "codecs": Case(
        properties={"write.parquet.bloom-filter-enabled.column.s": "true"},
        steps=[
            step
            for parquet, avro in (("zstd", "zstd"), ("snappy", "snappy"), ("uncompressed", "uncompressed"))
            for step in (
                set_property("write.parquet.compression-codec", parquet),
                set_property("write.manifest.compression-codec", avro),
                Insert(),
            )
        ]
        + [set_property("write.parquet.compression-codec", "gzip")],
        filters=["s = 'row 33'"],
        unreadable_by=["duckdb"],
        check=has_a_bloom_filter,
    ),
    "metrics_modes": Case(
        columns={**{f"{name} string": "concat(repeat('é', 80), id)" for name in "abcd"}, "e string": "repeat(id, 20)"},
        properties={
            "write.metadata.metrics.default": "counts",
            "write.metadata.metrics.column.a": "none",
            "write.metadata.metrics.column.b": "full",
            "write.metadata.metrics.column.e": "full",
            "write.metadata.metrics.column.c": "truncate(3)",
        },
        filters=[f"{name} = concat(repeat('é', 80), 9)" for name in "abc"],
    ),
    "orc_and_avro_files": Case(
        properties={**MERGE_ON_READ, "write.delete.granularity": "partition", "write.delete.format.default": "parquet"},
        steps=[
            *(s for kind in ("orc", "avro", "parquet") for s in (set_property("write.format.default", kind), Insert())),
            # One delete file for all the formats, which must outlive the Parquet files.
            DELETE,
        ],
        deletes=["position"],
        partly=True,
        unreadable_by=["pyiceberg", "duckdb"],
        check=left_other_formats_alone,
    ),
    "branches_tags_and_statistics": Case(
        properties=MERGE_ON_READ,
        steps=[
            Insert(),
            alter("create tag first retain 3650 days"),
            "call $catalog.system.compute_table_stats(table => '$name', columns => array('id'))",
            Insert(),
            DELETE,
            alter("create branch audit with snapshot retention 2 snapshots"),
            Insert(into=".branch_audit"),
            Insert(),
            "call $catalog.system.compute_table_stats(table => '$name', columns => array('id'))",
            alter("replace branch main with snapshot retention 1 snapshots"),
        ],
        deletes=["position"],
    ),
    "glue_v1": Case(version=1, catalog="glue", columns=PARTS, clause=BY_P),
    "glue_v2_gzip": replace(
        POSITIONS,
        catalog="glue",
        properties={
            **MERGE_ON_READ,
            "write.metadata.compression-codec": "gzip",
            "write.metadata.previous-versions-max": "2",
            "write.metadata.delete-after-commit.enabled": "true",
        },
        steps=[Insert(), alter("create tag first"), Insert(), DELETE],
        check=has_a_short_log,
    ),
    "glue_v3": replace(VECTORS, catalog="glue", steps=[Insert(), Insert(), UPDATE]),
    "hadoop_v1": Case(version=1, catalog="hadoop", columns=PARTS, clause=BY_P),
    "hadoop_v2_gzip": Case(catalog="hadoop", properties={"write.metadata.compression-codec": "gzip"}),
    "hadoop_v3": replace(VECTORS, catalog="hadoop", steps=[Insert(), alter("create tag first"), Insert(), UPDATE]),
}
