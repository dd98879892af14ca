"""The tags and marks that the releases left on their outputs still guide compaction."""

import lzma

import pytest

from released.cloud import FIXTURES, LATEST, LAYOUTS
from released.stored import edit_our_files, every_release, span_every_id
from support import cli, log, tables
from support.readers import assert_same_rows, delta_rs_rows


def files_to_rewrite(table, *flags, env=None):
    return cli.report("compact", table, "--dry-run", *flags, env=env)["files_removed"]


@every_release
@pytest.mark.parametrize("name", LAYOUTS)
def test_the_layout_tag_keeps_a_file_from_being_sorted_again(cloud, tmp_path, name):
    table = cloud.table(name).download(tmp_path)
    assert files_to_rewrite(table) == 0
    edit_our_files(table, lambda file: file["tags"].pop("dredger.layout"))
    assert files_to_rewrite(table) == 1


def test_the_merged_tag_keeps_files_from_being_merged_again(cloud, tmp_path):
    table = (cloud.estate / "merged").download(tmp_path)
    assert files_to_rewrite(table, "--max-files", 2) == 0
    assert files_to_rewrite(table, "--max-files", 3) == 2


def test_the_target_tag_says_when_a_file_is_full(cloud, tmp_path):
    table = (cloud.estate / "growing").download(tmp_path)
    tables.append(table, tables.events(1))
    # Under half of the tagged 512 MiB, and over the 64 MiB at which a file without the tag is full.
    edit_our_files(table, lambda file: file.update(size=100 << 20))
    assert files_to_rewrite(table) == 2
    edit_our_files(table, lambda file: file["tags"].pop("dredger.target"))
    assert files_to_rewrite(table) == 0


def test_the_width_tag_keeps_files_that_sorting_did_not_narrow(cloud, tmp_path):
    table = (cloud.estate / "narrow").download(tmp_path)
    edit_our_files(table, span_every_id)
    assert files_to_rewrite(table) == 0
    edit_our_files(table, lambda file: file["tags"].pop("dredger.width"))
    assert files_to_rewrite(table) == len(log.live_files(table))


def test_the_mark_in_an_iceberg_files_name_keeps_it_from_being_sorted_again(cloud):
    table = ("sales.sorted", "--catalog", "glue")
    assert files_to_rewrite(*table, "--sort", "id", env=cloud.variables()) == 0
    assert files_to_rewrite(*table, "--sort", "kind", env=cloud.variables()) == 1


def test_the_tags_in_an_iceberg_manifest_keep_files_from_being_merged_again(cloud):
    table = ("sales.merged", "--catalog", "glue")
    assert files_to_rewrite(*table, "--max-files", 2, env=cloud.variables()) == 0
    assert files_to_rewrite(*table, "--max-files", 3, env=cloud.variables()) == 2


@pytest.mark.parametrize(("key", "chunks_joined"), [(b"dredger.bounds", 2), (b"another.bounds", 0)])
def test_the_footer_key_lets_files_be_joined_in_the_store(cloud, tmp_path, key, chunks_joined):
    table, packed = cloud.data / "large", FIXTURES / LATEST / "large"
    for path in packed.rglob("*.xz"):
        contents = lzma.decompress(path.read_bytes()).replace(b"dredger.bounds", key)
        table.put(str(path.relative_to(packed).with_suffix("")), contents)
    before = delta_rs_rows(table.download(tmp_path / "before"))
    report = cli.report("compact", table, env=cloud.variables())
    assert (report["files_removed"], report["column_chunks"]["copied_in_store"]) == (2, chunks_joined)
    assert_same_rows(delta_rs_rows(table.download(tmp_path / "after")), before)
