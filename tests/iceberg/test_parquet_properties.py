"""The `write.parquet.*` properties. Each is set after the inputs were written, so no output can inherit it."""

from pathlib import Path
from random import Random

import duckdb
import pyarrow as pa
import pytest

from iceberg.audit import assert_sound
from iceberg.state import plain

SCHEMA = pa.schema([("id", pa.int64()), ("word", pa.string()), ("tags", pa.list_(pa.string()))])
FILES, ROWS = 6, 10_000
KIB = 1024


def compacted(lake, properties, *flags, name="orders"):
    """The one output's path, its footer, and the report."""
    table, random = lake.table(name, batches=0, schema=SCHEMA), Random(17)
    words = [random.randbytes(10).hex() for _ in range(500)]
    for number in range(FILES):
        ids = range(number * ROWS, (number + 1) * ROWS)
        table.writer().append(pa.table([ids, random.choices(words, k=ROWS), [[f"tag {i}"] for i in ids]], SCHEMA))
    updates = {f"write.parquet.{key}": str(value) for key, value in properties.items()}
    table.update({"action": "set-properties", "updates": updates})
    before = table.state()
    report = table.dredger("compact", *flags)
    after = table.state()
    assert_sound(before, after)
    assert table.ids() == list(range(FILES * ROWS))
    (path,) = after.data
    return plain(path), after.storage.parquet(path).metadata, report


def row_groups(footer):
    return [footer.row_group(at) for at in range(footer.num_row_groups)]


def chunks(footer):
    return {chunk.path_in_schema: chunk for chunk in map(footer.row_group(0).column, range(footer.num_columns))}


@pytest.mark.parametrize("flags", [[], ["--sort", "word"]], ids=["merged", "sorted"])
def test_row_groups_keep_to_their_size(lake, flags):
    _, footer, _ = compacted(lake, {"row-group-size-bytes": 100 * KIB}, *flags)
    sizes = [sum(group.column(at).total_compressed_size for at in range(3)) for group in row_groups(footer)]
    assert len(sizes) > 2
    assert max(sizes) < 150 * KIB


@pytest.mark.parametrize("limit", [{"page-row-limit": 100}, {"page-size-bytes": KIB}], ids=str)
def test_smaller_pages_are_more_pages(lake, limit):
    def page_index_bytes(path, footer, _):
        """What lies between the last chunk and the footer has an entry for every page."""
        last = footer.row_group(footer.num_row_groups - 1).column(2)
        end = (last.dictionary_page_offset or last.data_page_offset) + last.total_compressed_size
        return Path(path).stat().st_size - footer.serialized_size - end

    usual = page_index_bytes(*compacted(lake, {}, name="usual"))
    assert page_index_bytes(*compacted(lake, limit)) > 5 * usual


def test_a_dictionary_keeps_to_its_size_or_is_left_out(lake):
    def words(name, properties):
        return chunks(compacted(lake, properties, name=name)[1])["word"]

    whole, limited = words("whole", {}), words("limited", {"dict-size-bytes": KIB, "page-size-bytes": KIB})
    assert 0 < limited.data_page_offset - limited.dictionary_page_offset < 2 * KIB
    assert whole.data_page_offset - whole.dictionary_page_offset > 4 * KIB
    assert not words("none", {"dict-encoding-enabled.column.word": "false"}).has_dictionary_page


@pytest.mark.parametrize(("codec", "low", "high"), [("zstd", 1, 19), ("gzip", 1, 9)])
def test_a_higher_level_gives_a_smaller_file(lake, codec, low, high):
    def size(level):
        properties = {"compression-codec": codec, "compression-level": level}
        return compacted(lake, properties, name=f"level{level}")[2]["bytes_after"]

    assert size(high) < size(low)


@pytest.mark.parametrize(("codec", "level"), [("gzip", -1), ("zstd", 0)])
def test_a_codecs_word_for_its_default_level_is_no_level(lake, codec, level):
    _, _, unset = compacted(lake, {"compression-codec": codec}, name="unset")
    _, _, asked = compacted(lake, {"compression-codec": codec, "compression-level": level})
    assert asked["column_chunks"] == unset["column_chunks"]
    assert asked["bytes_after"] == pytest.approx(unset["bytes_after"], rel=0.1)


def test_a_level_that_the_memory_does_not_allow_is_lowered_with_a_warning(lake):
    _, _, report = compacted(lake, {"compression-level": 19}, "--memory", "128MiB")
    # How far it is lowered depends on the number of cores.
    assert ["level 19" in warning and "allows only" in warning for warning in report["warnings"]] == [True]


def test_bloom_filters_go_to_the_columns_that_ask(lake):
    asked = {f"bloom-filter-enabled.column.{name}": "true" for name in ("word", "tags.element")}
    path, footer, _ = compacted(lake, {**asked, "bloom-filter-max-bytes": 20 * KIB})
    lengths = [chunk.bloom_filter_length for chunk in chunks(footer).values()]
    assert lengths[0] is None
    assert 0 < lengths[1] < lengths[2] <= 20 * KIB

    def is_excluded(word):
        query = "select bloom_filter_excludes from parquet_bloom_probe(?, 'word', ?)"
        return duckdb.execute(query, [path, word]).fetchone()[0]

    (present,) = duckdb.execute("select word from read_parquet(?) limit 1", [path]).fetchone()
    assert (is_excluded(present), is_excluded("absent")) == (False, True)


def test_icebergs_defaults_spelled_out_keep_the_fast_path(lake):
    defaults = {"page-size-bytes": 1 << 20, "page-row-limit": 20_000, "dict-size-bytes": 2 << 20}
    _, _, report = compacted(lake, defaults)
    assert report["column_chunks"]["decoded"] == 0 < report["column_chunks"]["merged"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("page-size-bytes", "1MB"),
        ("page-row-limit", "0"),
        ("compression-level", "max"),
        ("bloom-filter-fpp.column.s", "1"),
    ],
)
def test_a_value_that_is_not_valid_is_refused_by_name(lake, name, value):
    table = lake.table()
    updates = {f"write.parquet.{name}": value, "write.parquet.bloom-filter-enabled.column.s": "true"}
    table.update({"action": "set-properties", "updates": updates})
    before = table.metadata_path()
    assert f"write.parquet.{name}" in str(table.dredger("compact", status=1))
    assert table.metadata_path() == before
    automatic = table.dredger("doctor")["automatic"]
    assert not automatic["compacts"] and f"write.parquet.{name}" in automatic["reason"]
