"""A vacuum that runs out of time after its expiry, and is resumed."""

import shutil
import threading
from pathlib import Path

import pytest

from iceberg.audit import assert_only_needed_files_remain
from iceberg.small_tables import DAY, age, batch, ids_of
from iceberg.state import plain
from support.cli import NO_RETENTION

# More than a round of deletes takes when time is short.
ORPHANS = 2500


class Rehearsal:
    """A table with expired files and orphans, which can be put back as it was."""

    def __init__(self, lake, seconds_old):
        self.lake, self.table = lake, lake.table(batches=1)
        for number in (1, 2):
            self.table.writer().overwrite(batch(number))
        self.folder, self.start = self.table.folder, self.table.state()
        self.needed = self.start.reachable()
        age(self.folder, seconds_old)
        for number in range(ORPHANS):
            orphan = self.folder / "data" / f"orphan-{number:04}.parquet"
            orphan.touch()
            age(orphan, 10 * DAY)
        self.copy = shutil.copytree(self.folder, lake.folder / "copy")

    def rewind(self):
        self.lake.client.drop_table(self.table.identifier)
        shutil.rmtree(self.folder)
        shutil.copytree(self.copy, self.folder)
        self.lake.client.register_table(self.table.identifier, self.start.path)

    def files(self):
        """Without the latest metadata file and its checksum, whose names are random."""
        state = self.table.state()
        return {path for path in state.stored() if Path(plain(state.path)).name not in path}

    def files_after_a_whole_vacuum(self):
        assert self.table.dredger("vacuum", *NO_RETENTION)["outcome"] == "done"
        assert_only_needed_files_remain(self.table.state(), self.needed)
        return self.files()

    def vacuum_until(self, proxy, is_far_enough):
        """Vacuum loads the table before each round of deletes. From the chosen moment, the catalog does not answer."""

        def answer(request):
            if not is_far_enough():
                return proxy.forward(request)
            stalled.set()
            ended.wait()
            return None

        proxy.answer = answer
        # The limit grows, in case the machine is busy.
        for limit in ("2s", "8s", "32s"):
            self.rewind()
            proxy.requests.clear()
            stalled, ended = threading.Event(), threading.Event()
            try:
                report = self.table.through(proxy).dredger("vacuum", *NO_RETENTION, "--time-limit", limit)
            finally:
                ended.set()
            if stalled.is_set():
                assert report["outcome"] == "out-of-time"
                return report
        pytest.fail("vacuum never got that far")

    def has_expired(self):
        return len(self.table.state().snapshots) == 1

    def has_begun_deleting(self):
        return not (self.folder / "data" / "orphan-0000.parquet").exists()

    def resume(self, stopped):
        report = self.table.dredger("vacuum", *NO_RETENTION, "--resume-from", stopped["cursor"])
        assert (report["outcome"], report["cursor"]) == ("done", None)
        return report


@pytest.mark.parametrize("moment", ["has_expired", "has_begun_deleting"])
def test_it_ends_with_the_files_that_a_whole_vacuum_leaves(lake, proxy, moment):
    rehearsal = Rehearsal(lake, 10 * DAY)
    expected = rehearsal.files_after_a_whole_vacuum()

    stopped = rehearsal.vacuum_until(proxy, getattr(rehearsal, moment))
    assert rehearsal.has_expired()
    assert bool(stopped["cursor"]) == bool(stopped["files_deleted"]) == (moment == "has_begun_deleting")
    left = rehearsal.files()
    assert left > expected
    resumed = rehearsal.resume(stopped)

    assert rehearsal.files() == expected
    assert resumed["files_deleted"] == len([path for path in left - expected if not path.endswith(".crc")])
    assert rehearsal.table.ids() == ids_of(2)


def test_expired_files_that_it_did_not_reach_wait_until_they_are_three_days_old(lake, proxy):
    """Nothing names them any more, so they cannot be told from the files of a commit that is under way."""
    rehearsal = Rehearsal(lake, 0)
    expected = rehearsal.files_after_a_whole_vacuum()

    stopped = rehearsal.vacuum_until(proxy, rehearsal.has_expired)
    assert "days old" in str(stopped["warnings"])
    rehearsal.resume(stopped)
    assert rehearsal.files() == expected | rehearsal.needed != expected

    age(rehearsal.folder, 4 * DAY)
    assert rehearsal.files_after_a_whole_vacuum() == expected
