"""The public tables. Importing this skips the test module if they are missing."""

import csv
from pathlib import Path

from support import cli, log, tables
from support.paths import PUBLIC_TABLES
from support.require import skip_or_fail
from support.statistics import UNORDERED, indexed_columns

if not (PUBLIC_TABLES / "index.tsv").exists():
    skip_or_fail(f"the public tables are not in {PUBLIC_TABLES}; set DREDGER_TABLES_DIR")

INDEX = {row["name"]: row for row in csv.DictReader((PUBLIC_TABLES / "index.tsv").open(), delimiter="\t")}
REFUSED = "table_with_liquid_clustering"
MAINTAINED = [name for name in INDEX if name != REFUSED]


def writable_copy(name: str, folder: Path) -> Path:
    return tables.copy(PUBLIC_TABLES / name, folder / name)


def orderable_columns(table: Path) -> list[str]:
    return [leaf.quoted for leaf in indexed_columns(table) if leaf.kind not in UNORDERED]


def maintain_with_a_checkpoint(table: Path, *flags: str) -> cli.Json:
    """Returns the report of the compaction."""
    log.make_checkpoint_due(table)
    done = cli.report("maintain", table, *cli.NO_RETENTION, *flags)
    assert done["log"]["checkpoint"] == log.latest_version(table)
    return dict(done["compact"])


def keep_only_the_checkpoint(table: Path) -> None:
    log.drop_log_before(table, log.latest_version(table))
