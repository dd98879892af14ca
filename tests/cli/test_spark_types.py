"""User-defined types and variants are written as Spark writes them."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import cli, log, tables
from support.readers import assert_same_rows, duckdb_rows

POINT = pa.struct([("x", pa.float64()), ("y", pa.float64())])
POINT_UDT = {"type": "udt", "class": "example.PointUDT", "sqlType": tables.delta_type(POINT)}


def create_with(table, kind, features=()):
    """A table of `id` and of `c`, whose type in the Delta schema is `kind`."""
    tables.create(table, pa.schema({"id": pa.int64(), "c": pa.int64()}), features=features)
    metadata = log.metadata(table)
    schema = json.loads(metadata["schemaString"])
    schema["fields"][1]["type"] = kind
    tables.commit(table, [{"metaData": {**metadata, "schemaString": json.dumps(schema)}}])
    return table


def struct_of(kind):
    return {"type": "struct", "fields": [{"name": "inner", "type": kind, "nullable": True, "metadata": {}}]}


def test_a_user_defined_type_has_one_count_of_nulls(table):
    cli.run("compact", tables.sample("user-defined-type", table), "--verify")

    (output,) = log.our_files(table)
    stats = json.loads(output["stats"])
    assert stats["nullCount"] == {"id": 0, "u": 0}
    assert stats["minValues"] == stats["maxValues"] == {"id": 1}
    assert pq.ParquetFile(log.data_path(table, output)).read()["u"].to_pylist() == [{"x": 1.0, "y": 2.0}] * 2


def test_a_checkpoint_keeps_the_bounds_beside_a_user_defined_type(table):
    done = cli.report("maintain", tables.sample("user-defined-type", table))

    log.drop_log_before(table, done["log"]["checkpoint"])
    files = log.live_files(table)
    assert len(files) == 2
    for file in files:
        stats = file["stats_parsed"]
        assert stats["minValues"] == stats["maxValues"] == {"id": 1}
        assert stats["nullCount"] == {"id": 0, "u": 0}


@pytest.mark.parametrize("nested", [False, True], ids=["top-level", "in-struct"])
def test_the_nulls_of_a_user_defined_type_are_not_those_of_its_fields(table, nested):
    points = pa.array([{"x": None, "y": 1.0}, {"x": None, "y": None}, None], POINT)
    column = pa.StructArray.from_arrays([points], ["inner"]) if nested else points
    data = pa.table({"id": range(3), "c": column})
    tables.append(create_with(table, struct_of(POINT_UDT) if nested else POINT_UDT), [data, data])

    cli.run("compact", table, "--verify")

    (output,) = log.live_files(table)
    assert json.loads(output["stats"])["nullCount"]["c"] == ({"inner": 2} if nested else 2)


# The number 7, with an empty dictionary of field names.
SEVEN = {"value": b"\x0c\x07", "metadata": b"\x01\x00\x00"}

# Where the variant sits in column `c`: the Delta type, the Arrow type and the value.
PLACES = {
    "top-level": ("variant", lambda variant: variant, SEVEN),
    "in-struct": (struct_of("variant"), lambda variant: pa.struct([("inner", variant)]), {"inner": SEVEN}),
    "in-array": ({"type": "array", "elementType": "variant", "containsNull": True}, pa.list_, [SEVEN]),
    "in-map": (
        {"type": "map", "keyType": "string", "valueType": "variant", "valueContainsNull": True},
        lambda variant: pa.map_(pa.string(), variant),
        [("k", SEVEN)],
    ),
}


@pytest.mark.parametrize("order", [("value", "metadata"), ("metadata", "value")], ids="-".join)
@pytest.mark.parametrize("place", PLACES)
def test_a_variant_is_written_value_first(table, place, order):
    """Spark 4.0 reads the two fields by position."""
    kind, type_of, value = PLACES[place]
    variant = pa.struct([pa.field(name, pa.binary(), nullable=False) for name in order])
    data = pa.table({"id": [1, 2], "c": pa.array([value, None], type_of(variant))})
    tables.append(create_with(table, kind, ["variantType"]), [data, data])

    cli.run("compact", table, "--verify")

    (output,) = log.live_files(table)
    file = pq.ParquetFile(log.data_path(table, output))
    assert [column.name for column in file.schema][-2:] == ["value", "metadata"]
    assert file.read()["c"].to_pylist() == [value, None] * 2
    if place == "top-level":
        assert_same_rows(duckdb_rows(table, where="id = 1"), [{"id": 1, "c": "7"}] * 2)
