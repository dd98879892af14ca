"""A cross-check that outlasts its share of the time is given up, and the vacuum goes on."""

import json
import select
import subprocess
import time

from minio.tables import add, create, put_commit
from support.cli import command, environment
from support.log import DAY


def test_a_stalled_cross_check_is_given_up_without_a_panic(s3, lake, s3_env):
    dead = [f"part-{number:05}-{'dead' * 20}.parquet" for number in range(2000)]
    table = create(lake / "events").put_all((name, b"dead", time.time()) for name in dead)
    put_commit(table, table.versions()[-1] + 1, [add(name, 4) for name in dead])
    removes = [{"remove": {"path": name, "deletionTimestamp": 1, "dataChange": True}} for name in dead]
    put_commit(table, table.versions()[-1] + 1, removes)
    table.age(30 * DAY)
    s3.requests.clear()

    def stall_the_second_reader(request):
        # In a dry run, only the second reader opens a commit once the table's files have been listed.
        is_listed = any(earlier.query.get("prefix") == table.prefix for earlier in list(s3.requests))
        if is_listed and request.is_commit:
            s3.stall()

    s3.intercept = stall_the_second_reader
    words = command("vacuum", table, "--dry-run", "--list", "--time-limit", "10s", "--json")
    with subprocess.Popen(words, env=environment(s3_env), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as vacuum:
        # The report is longer than a pipe holds. As under a pager, the process lingers with its work done.
        select.select([vacuum.stdout], [], [], 60)
        time.sleep(1)
        printed, errors = vacuum.communicate(timeout=60)

    done = json.loads(printed)
    assert (done["outcome"], done["files_deleted"], done["cross_checked"]) == ("dry-run", len(dead), False)
    assert any("share of the time limit" in warning for warning in done["warnings"])
    assert b"panicked" not in errors
