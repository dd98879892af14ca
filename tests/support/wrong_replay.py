"""Vacuums a restored table with the mutant whose log replay is wrong: `python -m support.wrong_replay FOLDER`."""

import sys
from pathlib import Path

from support import cli, log, tables

if __name__ == "__main__":
    table = tables.small_files(Path(sys.argv[1]))
    tables.checkpoint(table)
    restored = log.live_files(table)[0]
    tables.remove(table, [restored])
    tables.commit(table, [{"add": restored}], "RESTORE")
    log.age(table, 10 * log.DAY)

    print("with a wrong replay:", cli.report("vacuum", table, status=1)["error"])
    assert log.data_path(table, restored).exists()

    cli.run("vacuum", table, "--cross-check=false")
    assert not log.data_path(table, restored).exists()
    print("with a wrong replay and no cross-check, a live file is deleted")
