"""A search that has no catalog for an Iceberg table names it, and leaves it alone."""

from pathlib import Path

import pytest
from deltalake import DeltaTable, write_deltalake

from iceberg.catalogs import BUCKET, contents
from iceberg.small_tables import batch
from support import cli
from support.watch import Watch


@pytest.fixture
def mixed(lake):
    """A folder with the Iceberg table `orders` and the Delta table `events`."""
    lake.table()
    for number in range(4):
        write_deltalake(lake.folder / "events", batch(number), mode="append")
    return lake.folder


def by_name(report):
    return {Path(entry["table"]).name: entry for entry in report["tables"]}


@pytest.mark.parametrize("command", ["compact", "vacuum", "maintain"])
def test_recursive_names_it_and_goes_on(mixed, command):
    before = contents(mixed / "orders")
    report = cli.report(command, mixed, "--recursive")
    assert (by_name(report)["orders"]["outcome"], report["failed"]) == ("needs-catalog", 0)
    assert len(DeltaTable(mixed / "events").file_uris()) == (4 if command == "vacuum" else 1)
    assert contents(mixed / "orders") == before


def test_the_text_says_what_to_pass(mixed):
    done = cli.run("compact", mixed, "--recursive", "--dry-run")
    assert "orders" in done.stdout + done.stderr and "--catalog" in done.stdout + done.stderr


def test_a_prefix_with_iceberg_tables_alone_is_not_called_empty(lake):
    root = f"s3://{BUCKET}/{lake.namespace}"
    lake.table(batches=1, location=f"{root}/sales/orders")
    report = cli.report("compact", root, "--recursive", env={**lake.storage.aws.variables, "AWS_ALLOW_HTTP": "true"})
    assert by_name(report)["orders"]["outcome"] == "needs-catalog"


def test_doctor_lists_it(mixed):
    tables = by_name(cli.report("doctor", mixed, status=None))
    assert set(tables) == {"orders", "events"}
    assert "--catalog" in tables["orders"]["error"]


def test_a_folder_named_metadata_is_not_taken_for_a_table(mixed):
    (mixed / "exports" / "metadata").mkdir(parents=True)
    (mixed / "exports" / "metadata" / "columns.json").write_text("{}")
    assert set(by_name(cli.report("compact", mixed, "--recursive", "--dry-run"))) == {"orders", "events"}


def test_the_status_of_a_watch_warns_of_it(mixed, tmp_path_factory):
    watch = Watch(mixed, tmp_path_factory.mktemp("state"))
    watch.once()
    assert "orders" in str(watch.report("status")["warnings"])
