"""A variant stays shredded where all the inputs shred it alike, and Spark finds the same values either way."""

import shutil

import pyarrow.parquet as pq
import pytest

from spark.cases import DELETE, VECTORS, Case, Insert, build, name_of
from spark.queries import observe
from support import cli, log
from support.readers import assert_same_rows
from support.statistics import assert_true_statistics

# Spark infers each file's layout from its values. `a` and `A` differ only in case, and the `a` of one row in twenty
# is too rare to change the layout, so it is stored beside the shredded field.
OBJECT = """named_struct(
    'a', id, 'A', string(id), 'price', cast(id / 8 - 3 as decimal(7, 2)), 'day', date_add(date'2026-01-01', int(id)),
    'deep', named_struct('flag', id % 2 = 0), 'items', array(named_struct('n', id), named_struct('n', -id))
)"""
ALIKE = f"""case id % 20
    when 3 then null when 7 then parse_json('null') when 11 then parse_json('{{"rare":1}}')
    else to_variant_object({OBJECT})
end"""


def columns(unlike: str) -> str:
    return f"{ALIKE} alike, if(id % 10 = 4, null, named_struct('n', id, 'inner', {ALIKE})) nest, {unlike} unlike"


CASE = Case(
    columns=columns("to_variant_object(named_struct('a', id))"),
    properties={"delta.enableVariantShredding": "true", "delta.feature.variantShredding": "supported", **VECTORS},
    # Spark cannot extract a shredded field without generating code.
    settings={"spark.sql.codegen.factoryMode": "FALLBACK"},
    steps=[Insert(columns("to_variant_object(named_struct('a', string(id), 'b', id))")), DELETE],
    filters=[
        "variant_get(alike, '$.a', 'long') = 46",
        "variant_get(nest.inner, '$.price', 'decimal(7, 2)') < 0",
        "variant_get(unlike, '$.b', 'long') > 70",
        "alike is null",
    ],
    features=["variantShredding", "deletionVectors"],
)
VARIANTS = ["alike", "nest.inner", "unlike"]
PATHS = ["$.a", "$.A", "$.b", "$.price", "$.day", "$.deep.flag", "$.items[1].n", "$.rare"]


def answers(spark, table):
    fields = [
        f"variant_get({variant}, '{path}', 'string') `{variant} {path}`" for variant in VARIANTS for path in PATHS
    ]
    with spark.settings(CASE.settings):
        return spark.sql(f"select id, {', '.join(fields)} from {name_of(table)}")


def layouts(table, variant):
    """The different sets of shredded leaves that the live files have. An unshredded file has the empty one."""

    def layout(file):
        leaves = pq.read_metadata(log.data_path(table, file)).schema
        shredded = [leaf for leaf in leaves if leaf.path.startswith(f"{variant}.typed_value.")]
        return tuple((leaf.path, leaf.physical_type, leaf.max_definition_level) for leaf in shredded)

    return {layout(file) for file in log.live_files(table)}


@pytest.fixture(scope="module")
def original(spark, tmp_path_factory):
    table = tmp_path_factory.mktemp("original") / "shredded"
    build(spark, CASE, table)
    # A new Spark could quietly stop writing what this test exists to cover.
    assert [len(layouts(table, variant)) for variant in VARIANTS] == [1, 1, 2]
    assert all(all(layouts(table, variant)) for variant in VARIANTS)
    assert any(file.get("deletionVector") for file in log.live_files(table))
    return table, observe(spark, CASE, table), answers(spark, table)


@pytest.mark.parametrize("flags", [[], ["--sort", "k,id"]], ids=["arrival order", "sorted"])
@pytest.mark.parametrize("is_enabled", [True, False], ids=["enabled", "disabled"])
def test_shredding_is_kept_where_it_is_enabled_and_the_inputs_agree(spark, original, tmp_path, is_enabled, flags):
    source, rows, fields = original
    table = shutil.copytree(source, tmp_path / "shredded")
    if not is_enabled:
        spark.sql(f"alter table {name_of(table)} set tblproperties ('delta.enableVariantShredding' = 'false')")

    cli.report("compact", table, "--verify", *flags)

    (output,) = log.live_files(table)
    assert log.our_files(table) == [output]
    for variant in ["alike", "nest.inner"]:
        assert layouts(table, variant) == (layouts(source, variant) if is_enabled else {()})
    assert layouts(table, "unlike") == {()}
    assert_true_statistics(table, [output])
    spark.forget()
    assert_same_rows(observe(spark, CASE, table), rows)
    assert_same_rows(answers(spark, table), fields)
