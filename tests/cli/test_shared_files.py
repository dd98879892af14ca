"""A file stays for as long as another table that Dredger can see needs it, or a live link leads to it."""

import shutil

import pyarrow.parquet as pq
import pytest

from support import cli, hadoop_table, log, tables
from support.log import DAY
from support.readers import assert_same_rows, delta_rs_rows, duckdb_rows
from support.tables import data_files, lend_and_drop

both_modes = pytest.mark.parametrize("mode", [[], ["--lite"]], ids=["full", "lite"])


def stored_rows(clone):
    """Neither delta-rs nor DuckDB follows a clone's absolute paths."""
    return sum(pq.read_table(log.data_path(clone, file)).num_rows for file in log.live_files(clone))


@pytest.fixture
def source(lake):
    return lake / "sales" / "source"


@pytest.fixture
def clone(lake):
    return lake / "sandbox" / "clone"


@pytest.mark.parametrize("way", ["recursive", "root", "watch"])
def test_a_clone_outlives_the_compaction_and_vacuum_of_its_source(lake, watch, source, clone, way):
    tables.shallow_clone(tables.small_files(source, 1), clone)
    tables.append(source, tables.events(3, first_id=20))

    for _ in range(2):
        log.age(lake, 8 * DAY)
        if way == "watch":
            watch.once("--mode", "compact-and-vacuum")
        else:
            cli.run("maintain", *([lake, "--recursive"] if way == "recursive" else [source, "--root", lake]))

    assert len(data_files(source)) == 2, "the output and the borrowed file"
    assert stored_rows(clone) == 20


@both_modes
def test_borrowed_files_are_reported_and_go_once_the_clone_has_gone(lake, source, clone, mode):
    borrowed = lend_and_drop(source, clone)

    for flags in (["--dry-run"], []):
        done = cli.report("vacuum", source, "--root", lake, *mode, *flags)
        assert done["files_deleted"] == 1
        assert any("kept 2 files" in warning and str(clone) in warning for warning in done["warnings"])
    assert data_files(source) == borrowed

    shutil.rmtree(clone)
    cli.run("vacuum", source, "--root", lake, *mode)
    assert data_files(source) == set()


def test_watch_sees_a_clone_come_and_go(watch, source, clone):
    tables.small_files(source, 2)
    watch.once("--mode", "compact-and-vacuum")
    tables.shallow_clone(source, clone)
    tables.remove(source, log.live_files(source))
    log.age(source, 30 * DAY)

    watch.once("--mode", "compact-and-vacuum")
    assert stored_rows(clone) == 40

    shutil.rmtree(clone)
    watch.once("--mode", "compact-and-vacuum")
    assert data_files(source) == set()


def test_a_file_that_the_clone_has_dropped_stays_for_the_clones_retention(lake, source, clone):
    borrowed = lend_and_drop(source, clone)
    tables.remove(clone, log.live_files(clone))

    cli.run("vacuum", lake, "--recursive")
    assert data_files(source) == borrowed

    log.age(clone, 8 * DAY)
    cli.run("vacuum", lake, "--recursive")
    assert data_files(source) == set()


def test_an_excluded_clone_keeps_its_files(watch, vacuum_lake, source, clone):
    borrowed = lend_and_drop(source, clone)
    watch.put_rules('[[rule]]\npath = "sandbox/**"\nexclude = true\n')

    vacuum_lake("--rules", watch.state / "rules.toml")

    assert data_files(source) == borrowed


@pytest.mark.parametrize("trouble", ["disabled", "unsupported", "damaged", "checkpointed"])
def test_a_clone_keeps_its_files_whatever_its_state(lake, source, clone, trouble):
    borrowed = lend_and_drop(source, clone)
    tables.set_properties(clone, {"dredger.enabled": str(trouble != "disabled").lower()})
    if trouble == "unsupported":
        tables.commit(clone, [tables.protocol_with(["catalogManaged"])])
    elif trouble == "damaged":
        log.commit_path(clone, 1).write_text("{")
    elif trouble == "checkpointed":
        log.drop_log_before(clone, tables.checkpoint(clone))

    cli.run("vacuum", source, "--root", lake)

    assert data_files(source) == borrowed


@both_modes
@pytest.mark.parametrize("place", ["backups/monday", "v2"])
def test_a_clone_inside_its_source_needs_no_root(source, mode, place):
    borrowed = lend_and_drop(source, source / place)

    cli.run("vacuum", source, *mode)

    assert data_files(source) == borrowed


def test_a_clone_inside_a_third_table_keeps_its_files(lake, vacuum_lake, source):
    borrowed = lend_and_drop(source, tables.small_files(lake / "outer", 1) / "backup")

    vacuum_lake()

    assert data_files(source) == borrowed


def test_dated_backups_are_not_taken_for_folders_of_data(source):
    first = source / "backups" / "2026-01-01"
    borrowed = lend_and_drop(source, first)
    for day in range(2, 10):
        shutil.copytree(first, first.with_name(f"2026-01-0{day}"))

    cli.run("vacuum", source, "--lite")

    assert data_files(source) == borrowed


@pytest.mark.parametrize(
    ("link", "target"), [("clone", "dev/clone"), ("dev", "dev"), ("sales/source/old", "dev/clone")]
)
def test_a_clone_behind_a_link_keeps_its_files_and_a_loop_stops_nothing(lake, tmp_path, source, link, target):
    borrowed = lend_and_drop(source, tmp_path / "dev" / "clone")
    (lake / link).symlink_to(tmp_path / target)
    (lake / "loop").symlink_to("loop")

    cli.run("vacuum", source, "--root", lake)

    assert data_files(source) == borrowed


@pytest.mark.parametrize("place", ["sandbox/clone", "sales/source/backup"])
def test_a_rules_retention_for_a_clone_outlasts_its_tombstones(lake, tmp_path, source, place):
    borrowed = lend_and_drop(source, clone := lake / place)
    tables.remove(clone, log.live_files(clone))
    log.age(clone, 10 * DAY)
    tables.commit(clone, [])
    tables.checkpoint(clone)
    (rules := tmp_path / "rules.toml").write_text(f'[[rule]]\npath = "{place}"\nretain = "30d"\n')

    cli.run("vacuum", lake, "--recursive", "--rules", rules)

    assert data_files(source) == borrowed


@pytest.mark.parametrize("shares_its_folder", [False, True], ids=["alone", "beside a Delta log"])
def test_an_iceberg_table_keeps_the_files_that_it_imported(lake, source, clone, shares_its_folder):
    if shares_its_folder:
        tables.small_files(clone, 1)
    files = log.live_files(tables.small_files(source, 3))
    hadoop_table.create(clone, tables.EVENTS).add_files([str(log.data_path(source, file)) for file in files[:2]])
    tables.remove(source, files)
    log.age(lake, 30 * DAY)

    assert cli.report("vacuum", source, "--root", lake)["files_deleted"] == 1
    assert hadoop_table.ids(clone) == list(range(40))


def test_every_root_is_searched(lake, tmp_path, source):
    borrowed = lend_and_drop(source, tmp_path / "elsewhere" / "clone")

    cli.run("vacuum", source, "--root", lake, "--root", tmp_path / "elsewhere")

    assert data_files(source) == borrowed


@pytest.mark.parametrize("url", ["file:{}", "{}", "{}-link", "../../sales/source"])
def test_a_borrowed_file_is_kept_however_its_path_is_spelled(lake, source, clone, url):
    borrowed = lend_and_drop(source, clone, url.format(source))
    source.with_name("source-link").symlink_to(source)

    cli.run("vacuum", source, "--root", lake)

    assert data_files(source) == borrowed


@both_modes
def test_a_borrowed_deletion_vector_is_kept(lake, source, clone, mode):
    (file,) = log.live_files(tables.small_files(source, 1, features=["deletionVectors"]))
    file = tables.delete_rows(source, file, [1], storage="p")
    (borrowed,) = source.glob("*.bin")
    tables.shallow_clone(source, clone)
    tables.delete_rows(source, tables.delete_rows(source, file, [1, 2]), [1, 2, 3])
    log.age(lake, 30 * DAY)

    assert cli.report("vacuum", source, "--root", lake, *mode)["files_deleted"] == 1

    assert borrowed.exists()
    assert len(duckdb_rows(source)) == 17


def move_behind_a_link(path, target):
    target.parent.mkdir(exist_ok=True)
    path.symlink_to(path.rename(target))


@pytest.mark.parametrize("links", [1, 2])
def test_the_target_of_a_live_link_is_no_orphan(table, links):
    rows = delta_rs_rows(tables.small_files(table, 1))
    path = log.data_path(table, log.live_files(table)[0])
    (orphan := table / "part-abandoned.parquet").write_bytes(b"PAR1")
    for number in range(links):
        move_behind_a_link(path, path := table / "store" / f"{number}.parquet")
    log.age(table, 30 * DAY)

    cli.run("vacuum", table)

    assert_same_rows(delta_rs_rows(table), rows)
    assert not orphan.exists()


@both_modes
def test_a_removed_file_is_kept_while_a_live_link_of_another_name_leads_to_it(table, mode):
    (file,) = log.live_files(tables.small_files(table, 1))
    (table / "alias.parquet").symlink_to(file["path"])
    tables.commit(table, [tables.removal(file), {"add": {**file, "path": "alias.parquet"}}])
    log.age(table, 30 * DAY)

    cli.run("vacuum", table, *mode)

    assert len(delta_rs_rows(table)) == 20


def test_the_target_of_another_tables_live_link_is_kept(lake, source, clone):
    tables.small_files(source, 1)
    (file,) = log.live_files(tables.small_files(clone, 1))
    move_behind_a_link(log.data_path(clone, file), source / "part-lent.parquet")
    log.age(lake, 30 * DAY)

    cli.run("vacuum", lake, "--recursive")

    assert len(duckdb_rows(clone)) == 20
