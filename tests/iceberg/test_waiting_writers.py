"""What a writer comes back for: its last commit, its uncommitted files, a staged snapshot or a branch."""

import uuid
from pathlib import Path

import pytest
from pyiceberg import manifest
from pyiceberg.io.pyarrow import _dataframe_to_data_files

from iceberg.readers import assert_ids
from iceberg.small_tables import DAY, HOUR, batch, ids_of, let_pass
from iceberg.state import plain
from support.cli import NO_RETENTION
from support.watch import Watch

JOB, OPERATOR = "a1" * 16, "b2" * 16
# The summary that each leaves, given a name for the writer and how far it has come.
WRITERS = {
    "kafka connect": lambda name, progress: {
        f"kafka.connect.offsets.control-iceberg.connect-{name}": f'{{"0":{progress}}}',
        "kafka.connect.commit-id": str(uuid.UUID(int=progress)),
    },
    "spark streaming": lambda name, progress: {
        "spark.sql.streaming.queryId": name,
        "spark.sql.streaming.epochId": str(progress),
    },
    "flink": lambda name, progress: {
        "flink.job-id": JOB,
        "flink.operator-id": name,
        "flink.max-committed-checkpoint-id": str(progress),
    },
}
AUTO = ("--auto", "--min-files", "3")


def ancestors(table, ref="main"):
    """From parent to parent as far as a gap, which is how these writers search."""
    state = table.state()
    found, key = [], state.refs[ref]["snapshot-id"]
    while key in state.snapshots:
        found.append(key)
        key = state.snapshots[key].get("parent-snapshot-id")
    return found


@pytest.mark.parametrize("writer", WRITERS)
def test_each_stream_finds_its_last_commit(lake, writer):
    table = lake.table(batches=0)
    for number, name in enumerate("aab"):
        table.append(number, snapshot_properties=WRITERS[writer](name, number))
    table.append(3)
    _, *needed = table.history()

    table.dredger("maintain", *NO_RETENTION)

    *kept, _ours = table.history()
    assert kept == needed == ancestors(table)[:0:-1]
    assert_ids(table.state(), ids_of(0, 1, 2, 3))


@pytest.mark.parametrize("writer", ["kafka connect", "flink"])
def test_a_stream_that_writes_to_two_branches_finds_its_commit_on_each(lake, writer):
    table = lake.table(batches=1)
    table.set_ref("side", table.history()[0], "branch")
    commits = {}
    for number, branch in enumerate(["main", "side"], 1):
        table.append(number, branch=branch, snapshot_properties=WRITERS[writer]("a", number))
        commits[branch] = table.history()[-1]
        for more in (10, 20):
            table.append(number + more, branch=branch)

    table.dredger("vacuum", *NO_RETENTION)

    assert {branch: ancestors(table, branch)[-1] for branch in commits} == commits


@pytest.mark.parametrize(("days", "is_found"), [(30, True), (60, False)])
def test_a_stream_that_has_long_stopped_does_not_keep_other_writers_history(lake, days, is_found):
    table = lake.table(batches=0)
    last = table.append(0, snapshot_properties=WRITERS["kafka connect"]("a", 1))
    for number in (1, 2):
        table.append(number)
    let_pass(lake.folder, days * DAY)
    table.dredger("vacuum")
    assert (last in ancestors(table)) == is_found


def test_our_own_commits_never_hide_a_streams(lake):
    table = lake.table(batches=1)
    last = table.append(1, snapshot_properties=WRITERS["spark streaming"]("a", 1))
    table.dredger("compact")
    table.dredger("compact", "--all")
    let_pass(lake.folder, 400 * DAY)
    table.dredger("vacuum")
    assert ancestors(table)[2:] == [last]


def uncommitted_file(table, number):
    writer = table.writer()
    (file,) = _dataframe_to_data_files(writer.metadata, batch(number), writer.io)
    return file


def commit(table, file):
    with table.writer().transaction() as change, change.update_snapshot().fast_append() as append:
        append.append_data_file(file)


@pytest.mark.parametrize("flags", [[], NO_RETENTION], ids=["the table's retention", "none"])
def test_a_file_that_waits_to_be_committed_has_three_days(lake, flags):
    table = lake.table(batches=1, properties={"history.expire.max-snapshot-age-ms": str(HOUR * 1000)})
    abandoned = uncommitted_file(table, 1)
    let_pass(lake.folder, 2 * HOUR)
    waiting = uncommitted_file(table, 2)
    let_pass(lake.folder, 3 * DAY - HOUR)

    table.dredger("vacuum", *flags)

    commit(table, waiting)
    assert_ids(table.state(), ids_of(0, 2))
    assert not Path(plain(abandoned.file_path)).exists()


def checkpoint(table, folder, file):
    """The manifest in which Flink holds a file between a checkpoint and its commit."""
    writer, path = table.writer(), folder / f"{JOB}-{OPERATOR}-00000-0-8-00001.avro"
    output = writer.io.new_output(f"file://{path}")
    with manifest.write_manifest(2, writer.spec(), writer.schema(), output, 0, "deflate") as pending:
        pending.add(manifest.ManifestEntry.from_args(data_file=file))
    return path


@pytest.mark.parametrize("where", ["orders/metadata", "orders/flink", "flink"])
def test_what_flink_has_checkpointed_stays_however_old(lake, where):
    properties = {} if where == "orders/metadata" else {"flink.manifests.location": f"file://{lake.folder}/{where}"}
    table = lake.table(batches=0, properties=properties)
    table.append(0, snapshot_properties=WRITERS["flink"](OPERATOR, 7))
    abandoned, waiting = uncommitted_file(table, 1), uncommitted_file(table, 2)
    pending = checkpoint(table, lake.folder / where, waiting)
    let_pass(lake.folder, 100 * DAY)

    table.dredger("vacuum")

    commit(table, waiting)
    assert_ids(table.state(), ids_of(0, 2))
    assert (pending.exists(), Path(plain(abandoned.file_path)).exists()) == (True, False)


def test_no_orphan_goes_while_a_manifest_of_flinks_cannot_be_read(lake):
    table = lake.table(batches=1)
    waiting = uncommitted_file(table, 1)
    pending = checkpoint(table, table.folder / "metadata", waiting)
    pending.write_bytes(pending.read_bytes()[:-20])
    let_pass(lake.folder, 10 * DAY)

    report = table.dredger("vacuum", status=None)

    assert pending.exists() and Path(plain(waiting.file_path)).exists()
    assert pending.name in str(report)


def test_a_staged_snapshot_and_its_parent_stay_until_it_is_published(lake):
    table = lake.table(batches=2)
    table.append(2, branch=None, snapshot_properties={"wap.id": "audit-1"})
    _, parent, staged = table.history()
    table.append(3)
    head = table.append(4)
    let_pass(lake.folder, 20 * DAY)

    table.dredger("vacuum")
    assert table.history() == [parent, staged, head]
    assert table.ids(staged) == ids_of(0, 1, 2)

    published = table.append(2, snapshot_properties={"published-wap-id": "audit-1", "source-snapshot-id": str(staged)})
    table.dredger("vacuum", *NO_RETENTION)
    assert table.history() == [published]


@pytest.fixture
def waiting(lake):
    """A table whose branch `audit` is three commits ahead of main."""
    table = lake.table(batches=4, properties={"commit.manifest.min-count-to-merge": "4"})
    table.set_ref("audit", table.history()[-1], "branch")
    for number in (4, 5, 6):
        table.append(number, branch="audit")
    return table


def can_be_published(table):
    return table.state().refs["main"]["snapshot-id"] in ancestors(table, "audit")


def test_automatic_compaction_waits_for_a_branch_to_be_published(waiting):
    report = waiting.dredger("compact", *AUTO)
    assert can_be_published(waiting)
    assert report["outcome"] == "held" and "audit" in report["reason"]

    waiting.set_ref("main", waiting.history()[-1], "branch")
    assert waiting.dredger("compact", *AUTO)["files_removed"] == 7
    assert_ids(waiting.state(), ids_of(*range(7)))


def test_expiry_and_the_merging_of_manifests_do_not_strand_a_branch(lake, waiting):
    let_pass(lake.folder, 20 * DAY)
    needed = waiting.history()[3:]
    waiting.dredger("maintain", *AUTO)
    assert waiting.history() == needed
    assert can_be_published(waiting)


def test_a_watch_shows_that_it_waits_for_a_branch(lake, waiting, tmp_path_factory):
    watch = Watch(lake.folder, tmp_path_factory.mktemp("state"))
    watch.once("--catalog", lake.url)
    assert can_be_published(waiting)
    assert watch.tables()["orders"]["state"] == "held"


def test_a_branch_that_main_has_moved_away_from_holds_nothing(waiting):
    waiting.append(7)
    assert waiting.dredger("compact", *AUTO)["outcome"] == "committed"
    assert (waiting.ids(), waiting.ids("audit")) == (ids_of(0, 1, 2, 3, 7), ids_of(*range(7)))
