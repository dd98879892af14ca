"""A catalog's entry that is not the one through which the table's writers commit."""

import shutil
from pathlib import Path

import pytest

from iceberg.catalogs import assert_refused, contents
from iceberg.readers import assert_ids
from iceberg.small_tables import DAY, Lake, ids_of, let_pass
from iceberg.state import plain
from support import cli
from support.cli import NO_RETENTION


def two_names(lake, kind):
    table = lake.table()
    if kind == "rest":
        return table, lake.in_rest("backup", table.state())
    state = table.state()
    lake.client.drop_table(table.identifier)
    return lake.in_glue("orders", state), lake.in_glue("backup", state)


@pytest.mark.parametrize("kind", ["rest", "glue"])
def test_a_table_with_two_names_is_not_vacuumed_under_either(lake, kind):
    first, second = two_names(lake, kind)
    assert_refused(first, lake.folder, second.identifier, "vacuum", "maintain")
    assert_refused(second, lake.folder, first.identifier, "vacuum", "maintain")


@pytest.mark.parametrize("kind", ["rest", "glue"])
def test_a_namespace_with_two_names_for_a_table_keeps_both_readable(lake, kind):
    names = two_names(lake, kind)
    other = lake.table("other")
    if kind == "glue":
        other = lake.in_glue("other", other.state())
    before = contents(lake.folder / "orders")

    for command in (["compact"], ["maintain", *NO_RETENTION]):
        arguments = lake.namespace, "--recursive", *other.arguments()[1:]
        cli.run(*command, *arguments, status=1, env=lake.storage.aws.variables)

    assert contents(lake.folder / "orders") == before
    for name in names:
        assert_ids(name.state(), ids_of(0, 1, 2))
    assert (len(other.state().data), len(other.state().snapshots)) == (1, 1)


def test_a_second_name_in_another_namespace_counts_until_it_is_dropped(lake):
    table, elsewhere = lake.table(), Lake(lake.storage, lake.url, f"{lake.namespace}_archive", lake.folder)
    try:
        assert_refused(table, lake.folder, elsewhere.in_rest("orders", table.state()).identifier, "vacuum")
    finally:
        elsewhere.drop()
    assert table.dredger("vacuum", *NO_RETENTION)["snapshots_expired"] == 2


@pytest.mark.parametrize(("commits_ahead", "seconds"), [(1, 30 * DAY), (2, 0)], ids=["one old commit", "two new ones"])
def test_a_stale_name_is_neither_committed_to_nor_vacuumed(lake, commits_ahead, seconds):
    table = lake.table(batches=2)
    stale = lake.in_glue("orders", table.state())
    for number in range(commits_ahead):
        table.append(2 + number)
    let_pass(lake.folder, seconds)

    assert_refused(stale, lake.folder, "another may have it")
    assert "another may have it" in stale.dredger("vacuum", "--lite", *NO_RETENTION, status=1)["error"]

    assert table.dredger("maintain", *NO_RETENTION)["compact"]["outcome"] == "committed"
    assert_ids(table.state(), ids_of(*range(2 + commits_ahead)))


def test_a_name_that_has_only_just_fallen_behind_costs_the_writers_nothing(lake):
    """Their commit looks like one that is under way at first, and like one that failed once another has followed."""
    table = lake.table(batches=2)
    stale = lake.in_glue("orders", table.state())
    table.append(2)

    for _ in range(3):
        stale.dredger("maintain", status=None)
        let_pass(lake.folder, 8 * DAY)

    assert_ids(table.state(), ids_of(0, 1, 2))


def test_the_metadata_of_a_commit_that_failed_does_not_make_a_name_stale(lake):
    table = lake.table()
    won = Path(plain(table.metadata_path()))
    lost = shutil.copy(won, won.with_name(f"{won.name[:6]}00000000-0000-0000-0000-000000000000.metadata.json"))
    assert table.dredger("compact")["outcome"] == "committed"
    let_pass(lake.folder, 10 * DAY)

    table.dredger("vacuum")

    assert (len(table.history()), Path(lost).exists()) == (1, False)
    assert_ids(table.state(), ids_of(0, 1, 2))


@pytest.mark.parametrize("register", [Lake.in_glue, Lake.in_rest], ids=["glue", "rest"])
def test_an_entry_that_points_at_a_hadoop_table_is_refused(lake, register):
    owner = lake.without_catalog(lake.table())
    pointer = register(lake, "orders", owner.state())

    assert_refused(pointer, lake.folder, "hadoop")

    assert owner.dredger("compact")["outcome"] == "committed"
    assert_ids(owner.state(), ids_of(0, 1, 2))


def test_an_entry_that_a_crawler_keeps_is_refused(lake):
    crawled = lake.in_glue("orders", lake.table().state(), UPDATED_BY_CRAWLER="nightly")
    assert_refused(crawled, lake.folder, "crawler")
