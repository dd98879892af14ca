"""Real writers and real Dredger processes at once, some of them killed."""

from itertools import count

from minio.racing import assert_compactors_race_and_die_safely, nth_write, run_until, writers
from minio.tables import ids_of, our_versions, read_ids, write_table
from minio.writer import DAYS
from support.cli import NO_RETENTION, background, report
from support.log import of_kind
from support.net import wait_until


def test_a_kill_at_any_write_leaves_a_table_that_the_next_run_finishes(bucket, proxy, env, tmp_path):
    source = write_table(tmp_path, files=12, days=DAYS)
    for number in count():
        table = (bucket / f"events-{number}").upload(source)
        maintain = ["maintain", table, *NO_RETENTION]
        if run_until([proxy], env, maintain, nth_write(number)) == "finished":
            break
        assert read_ids(table) == ids_of(range(12))
        assert report(*maintain, env=env)["compact"]["files_after"] == len(DAYS)
        assert read_ids(table) == ids_of(range(12))
    # Two outputs, the commit, the deletes and the checkpoint.
    assert number >= 5


def test_no_row_is_lost_doubled_or_revived_while_compactors_race_and_die(bucket, tmp_path):
    assert_compactors_race_and_die_safely(bucket / "events", {"DREDGER_WRITERS": "conditional"}, tmp_path)


def was_overtaken(table, version):
    """Whether the append just before this compaction came too late to be part of it."""
    (appended,) = of_kind(table.commit(version - 1), "add")
    return appended["path"] not in {file["path"] for file in of_kind(table.commit(version), "remove")}


def test_compaction_lands_beside_ten_commits_a_second(bucket, proxy, env, tmp_path):
    table = (bucket / "events").upload(write_table(tmp_path / "source", files=4, days=DAYS))
    proxy.delay, runs = 0.02, []

    with writers(table, ["append"], tmp_path) as activity:
        for turn in range(1, 5):
            wait_until(lambda turn=turn: len(activity.outcomes("appended")) >= 20 * turn, "twenty more appends")
            runs.append(report("compact", table, env=env))

    assert [done["outcome"] for done in runs] == ["committed"] * 4
    assert activity.outcomes("failed_append") == []
    assert any(was_overtaken(table, done["version"]) for done in runs), "no run had to rebase"
    assert read_ids(table) == activity.surviving_ids(ids_of(range(4)))


def test_watch_keeps_up_with_a_writer_and_spares_a_quiet_table(bucket, env, tmp_path):
    source = write_table(tmp_path / "source", files=4, days=DAYS)
    busy, quiet, outside = ((bucket / name).upload(source) for name in ("lake/a/busy", "lake/quiet", "elsewhere"))
    settings = ["--interval", "500ms", "--cooldown", "1s", "--min-files", 8]

    with background("watch", bucket / "lake", *settings, env=env) as watch:
        with writers(busy, ["append"], tmp_path) as activity:
            wait_until(lambda: sum(line.get("outcome") == "committed" for line in watch.log()) >= 3, "three jobs")
        assert watch.stop() == 0
        assert {line["table"] for line in watch.log() if line.get("outcome") == "committed"} == {str(busy)}

    assert len(our_versions(busy)) >= 3
    assert activity.outcomes("failed_append") == []
    assert read_ids(busy) == activity.surviving_ids(ids_of(range(4)))
    assert our_versions(quiet) == our_versions(outside) == []
