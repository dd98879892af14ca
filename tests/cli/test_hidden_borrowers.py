"""A clone keeps its files even where it is hard to find, or needs more than its latest checkpoint says."""

import pytest

from support import cli, log, tables
from support.log import DAY
from support.tables import data_files, lend_and_drop


def drop_borrowed_files(clone, days_ago):
    tables.remove(clone, log.live_files(clone))
    log.age(clone, days_ago * DAY)


def retain_rule(folder, path):
    (rules := folder / "rules.toml").write_text(f'[[rule]]\npath = "{path}"\nretain = "30d"\n')
    return rules


@pytest.fixture
def source(lake):
    return lake / "source"


@pytest.fixture
def clone(lake):
    return lake / "clone"


@pytest.mark.parametrize("target", ["disk/sandbox/clone", "disk/sandbox"])
def test_a_clone_behind_a_link_keeps_its_files(lake, vacuum_lake, tmp_path, source, target):
    borrowed = lend_and_drop(source, tmp_path / "disk/sandbox/clone")
    (lake / "linked").symlink_to(tmp_path / target)

    vacuum_lake()

    assert data_files(source) == borrowed


def test_links_that_lead_nowhere_or_in_a_circle_hold_up_no_vacuum(lake, source, clone):
    borrowed = lend_and_drop(source, clone)
    (lake / "misc").mkdir()
    for name, target in {"itself": "itself", "dangling": "absent", "back": lake}.items():
        (lake / "misc" / name).symlink_to(target)

    cli.run("vacuum", lake, "--recursive")

    assert data_files(source) == borrowed


@pytest.mark.parametrize("retained_by", ["rule", "property"])
def test_a_clones_retention_counts_beyond_what_its_checkpoint_remembers(lake, tmp_path, source, clone, retained_by):
    borrowed = lend_and_drop(source, clone)
    drop_borrowed_files(clone, days_ago=10)
    tables.checkpoint(clone)
    flags = []
    if retained_by == "rule":
        flags = ["--rules", retain_rule(tmp_path, "clone")]
    else:
        tables.set_properties(clone, {"delta.deletedFileRetentionDuration": "interval 30 days"})

    cli.run("vacuum", lake, "--recursive", *flags)
    assert data_files(source) == borrowed

    log.age(clone, 21 * DAY)
    cli.run("vacuum", lake, "--recursive", *flags)
    assert data_files(source) == set()


def test_a_nested_clone_has_the_retention_of_its_rule(lake, tmp_path, source):
    borrowed = lend_and_drop(source, source / "backup")
    drop_borrowed_files(source / "backup", days_ago=10)

    cli.run("vacuum", lake, "--recursive", "--rules", retain_rule(tmp_path, "source/backup"))

    assert data_files(source) == borrowed


@pytest.mark.parametrize("is_resumed", [False, True], ids=["lite", "resumed"])
def test_a_nested_clone_with_a_short_name_is_found_without_a_whole_listing(source, is_resumed):
    borrowed = lend_and_drop(source, source / "bk")
    # It sorts after the clone's folder and before the data files.
    (source / "cursor.txt").touch()

    cli.run("vacuum", source, *(["--resume-from", "cursor.txt"] if is_resumed else ["--lite"]))

    assert data_files(source) == borrowed


@pytest.mark.parametrize("days_ago", [10, 30])
def test_the_files_in_a_clones_symlink_manifest_stay(lake, source, clone, days_ago):
    borrowed = lend_and_drop(source, clone)
    (manifest := clone / "_symlink_format_manifest" / "manifest").parent.mkdir()
    manifest.write_text("".join(f"file:{source / name}\n" for name in borrowed))
    drop_borrowed_files(clone, days_ago)

    cli.run("vacuum", source, "--root", lake)

    assert data_files(source) == borrowed


@pytest.mark.parametrize(
    "line",
    ['{"commitInfo":{"time', '{"add": {"path": "cut sh', '{"txn":{"appId":"a"}}'],
    ids=["cut", "cut add", "incomplete"],
)
def test_a_bad_line_in_a_clones_commit_hides_none_after_it(lake, source, clone, line):
    borrowed = lend_and_drop(source, clone)
    commit = log.commit_path(clone, 0)
    commit.write_text(f"{line}\n{commit.read_text()}")

    cli.run("vacuum", source, "--root", lake)

    assert data_files(source) == borrowed


def drop_at_two_times(table):
    """One file was removed 40 days ago, and another 10. Returns the name of the second."""
    for file, days in zip(log.live_files(tables.small_files(table, 2)), (30, 10), strict=True):
        tables.remove(table, [file])
        log.age(table, days * DAY)
    return {file["path"]}


@pytest.mark.parametrize("roots", [["."], [".", "lake"], ["lake", "."]], ids=" ".join)
def test_a_wider_root_does_not_turn_off_a_longer_retention(tmp_path, source, roots):
    retained = drop_at_two_times(source)
    flags = [word for root in roots for word in ("--root", tmp_path / root)]

    cli.run("vacuum", source, "--rules", retain_rule(tmp_path, "source"), *flags)

    assert data_files(source) == retained


@pytest.mark.parametrize("has_root", [False, True], ids=["alone", "with a root"])
def test_a_rule_may_know_a_table_by_the_link_that_names_it(lake, tmp_path, table, has_root):
    retained = drop_at_two_times(table)
    (lake / "finance").symlink_to(table)
    flags = ["--root", lake] if has_root else []

    cli.run("vacuum", lake / "finance", "--rules", retain_rule(tmp_path, "finance"), *flags)

    assert data_files(table) == retained


def test_dated_backups_inside_a_table_are_not_taken_for_its_data(source):
    borrowed = lend_and_drop(source, source / "backups/2026-01-08")
    for day in range(1, 8):
        tables.create(source / f"backups/2026-01-0{day}", tables.EVENTS)

    cli.run("vacuum", source, "--lite")

    assert data_files(source) == borrowed


def test_a_clone_behind_a_link_inside_a_table_keeps_its_files(lake, tmp_path, source):
    borrowed = lend_and_drop(source, tmp_path / "disk/clone")
    (source / "backup").symlink_to(tmp_path / "disk/clone")

    cli.run("vacuum", lake, "--recursive")

    assert data_files(source) == borrowed


def test_a_root_is_searched_though_a_wider_one_holds_it(lake, source):
    hidden = tables.small_files(lake / "other") / "data" / "clone"
    borrowed = lend_and_drop(source, hidden)

    cli.run("vacuum", source, "--root", lake, "--root", hidden)

    assert data_files(source) == borrowed
