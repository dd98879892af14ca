"""Files that another table needs: borrowed ones, those in a shared folder, and those of a mirror."""

import json
import shutil
from pathlib import Path

import pytest
from deltalake import DeltaTable, Schema, write_deltalake
from deltalake.transaction import AddAction, create_table_with_add_actions

from iceberg.catalogs import BUCKET, assert_refused, contents
from iceberg.readers import assert_ids
from iceberg.small_tables import DAY, SCHEMA, batch, ids_of, let_pass
from iceberg.state import plain
from support import cli
from support.cli import NO_RETENTION
from support.iceberg_rest import refusal
from support.readers import delta_rs_rows

XTABLE = "XTABLE_METADATA"


def synced_from(source):
    return json.dumps({"lastInstantSynced": "2026-01-01T00:00:00Z", "version": 0, "sourceTableFormat": source})


def borrow(table, files):
    """As `add_files` does. PyIceberg's own refuses files that have field ids."""
    writer = table.writer()
    with writer.transaction() as change:
        change.set_properties({"schema.name-mapping.default": writer.schema().name_mapping.model_dump_json()})
        with change.update_snapshot().fast_append() as append:
            for file in files:
                append.append_data_file(file)


class Loan:
    """The lender has replaced its first two files. The borrower still has the first."""

    def __init__(self, lake):
        self.lender, self.borrower = lake.table(batches=1), lake.table("borrower", batches=0)
        (task,) = self.lender.writer().scan().plan_files()
        borrow(self.borrower, [task.file])
        self.lender.append(1)
        self.lent = Path(plain(task.file.file_path))
        (self.spare,) = {Path(plain(path)) for path in self.lender.state().data} - {self.lent}
        self.lender.writer().overwrite(batch(2))

    def assert_kept(self, report):
        assert (self.lent.exists(), self.spare.exists()) == (True, False)
        assert "kept 1 file" in str(report) and "borrower" in str(report)


@pytest.mark.parametrize("flags", [[], ["--lite"]], ids=["full", "lite"])
def test_a_file_that_a_table_of_the_catalog_borrowed_stays(lake, flags):
    loan = Loan(lake)
    loan.assert_kept(loan.lender.dredger("vacuum", *NO_RETENTION, *flags))
    assert_ids(loan.borrower.state(), ids_of(0))


def test_a_borrowed_file_is_no_orphan_until_the_borrower_has_let_go(lake):
    loan = Loan(lake)
    loan.borrower.set_ref("audited", loan.borrower.history()[-1])
    loan.borrower.writer().overwrite(batch(3))
    for _ in range(2):
        let_pass(lake.folder, 10 * DAY)
        loan.lender.dredger("vacuum")
    assert loan.borrower.ids("audited") == ids_of(0)

    loan.borrower.update({"action": "remove-snapshot-ref", "ref-name": "audited"})
    loan.borrower.dredger("vacuum")
    assert loan.lent.exists(), "the borrower deleted what was not its own"
    loan.lender.dredger("vacuum")
    assert not loan.lent.exists()


@pytest.mark.parametrize("seen_by", ["--root", "--recursive"])
def test_a_borrower_that_the_catalog_does_not_know_is_found_by_its_folder(lake, seen_by):
    loan = Loan(lake)
    state = loan.borrower.state()
    lake.client.drop_table(loan.borrower.identifier)

    if seen_by == "--root":
        report = loan.lender.dredger("vacuum", "--root", lake.folder, *NO_RETENTION)
    else:
        report = cli.report("vacuum", lake.folder, "--recursive", "--catalog", lake.url, *NO_RETENTION)

    loan.assert_kept(report)
    assert_ids(state, ids_of(0))


def test_nothing_is_deleted_while_a_borrowers_manifest_is_damaged(lake):
    loan = Loan(lake)
    manifest = Path(plain(loan.borrower.state().manifests[0]["manifest_path"]))
    manifest.write_bytes(manifest.read_bytes()[:-20])
    assert manifest.name in str(loan.lender.dredger("vacuum", *NO_RETENTION, status=1))
    assert loan.lent.exists()


def test_a_borrower_in_another_bucket(lake):
    other_bucket = f"{lake.namespace}-copies"
    lake.storage.aws.s3.create_bucket(Bucket=other_bucket)
    lender = lake.table(batches=2, location=f"s3://{BUCKET}/{lake.namespace}/orders")
    borrower = lake.table("borrower", batches=0, location=f"s3://{other_bucket}/borrower")
    borrow(borrower, [task.file for task in lender.writer().scan().plan_files()])
    assert "kept 2 files" in str(lender.dredger("maintain", *NO_RETENTION))
    assert_ids(borrower.state(), ids_of(0, 1))


def test_a_borrower_that_a_rule_excludes_keeps_its_files_too(lake, tmp_path_factory):
    loan, rules = Loan(lake), tmp_path_factory.mktemp("rules") / "rules.toml"
    rules.write_text('[[rule]]\npath = "borrower"\nexclude = true\n')
    flags = "--recursive", "--catalog", lake.url, "--rules", rules
    loan.assert_kept(cli.report("vacuum", lake.folder, *flags, *NO_RETENTION))


def test_nothing_is_deleted_while_a_borrower_cannot_be_asked_about(lake, proxy):
    loan, denied = Loan(lake), refusal(403, "ForbiddenException", "Denied")
    proxy.answer = lambda request: denied if request.path == loan.borrower.route else proxy.forward(request)
    loan.lender.through(proxy).dredger("vacuum", "--root", lake.folder, *NO_RETENTION, status=None)
    assert_ids(loan.borrower.state(), ids_of(0))


def test_a_table_of_the_catalog_whose_files_are_gone_holds_up_no_other(lake):
    table = lake.table()
    shutil.rmtree(lake.table("abandoned", batches=1).folder)
    assert table.dredger("vacuum", *NO_RETENTION)["files_deleted"] > 0


def delta_over(folder, files, configuration=None):
    """A Delta log that names these files, relative to `folder` where they lie under it."""
    paths = [Path(plain(file)) for file in files]
    names = [str(path.relative_to(folder)) if path.is_relative_to(folder) else path.as_uri() for path in paths]
    stats = json.dumps({"numRecords": len(batch(0))})
    adds = [AddAction(name, path.stat().st_size, {}, 0, True, stats) for name, path in zip(names, paths, strict=True)]
    create_table_with_add_actions(str(folder), Schema.from_arrow(SCHEMA), adds)
    # delta-rs refuses properties that it does not know.
    commit = folder / "_delta_log" / f"{0:020}.json"
    actions = [json.loads(line) for line in commit.read_text().splitlines()]
    for action in actions:
        action.get("metaData", {})["configuration"] = configuration or {}
    commit.write_text("".join(json.dumps(action) + "\n" for action in actions))
    return folder


def delta_ids(folder):
    return sorted(row["id"] for row in delta_rs_rows(folder))


def test_files_that_a_delta_table_borrowed_stay(lake):
    table = lake.table()
    lent = set(map(plain, table.state().data))
    delta_over(lake.folder / "delta", lent)
    table.dredger("maintain", "--root", lake.folder, *NO_RETENTION)
    assert len(table.state().data) == 1
    assert lent <= table.state().stored()


def test_files_that_were_borrowed_from_a_delta_table_stay(lake):
    delta, table = lake.folder / "delta", lake.table(batches=0)
    for number in range(3):
        write_deltalake(delta, batch(number), mode="append")
    table.writer().add_files(DeltaTable(delta).file_uris()[:2])
    borrowed = table.ids()

    report = cli.report("maintain", delta, "--root", lake.folder, *NO_RETENTION)

    assert report["vacuum"]["files_deleted"] == 1
    assert_ids(table.state(), borrowed)


@pytest.mark.parametrize(
    ("metadata", "is_listed"),
    [
        ("orders/metadata", False),
        ("orders/meta", False),
        ("orders/meta", True),
        ("orders/data/deep/meta", False),
        ("orders/_meta", False),
        ("elsewhere", True),
    ],
)
def test_two_tables_in_one_folder(lake, metadata, is_listed):
    """As after a RENAME and a CREATE. Vacuum may refuse, or work around the other table."""
    place = {"location": f"file://{lake.folder}/orders"}
    properties = {"write.metadata.path": f"file://{lake.folder}/{metadata}"}
    other = lake.table("renamed", batches=2, properties=properties, **place)
    state, theirs = other.state(), set(contents(lake.folder))
    if not is_listed:
        lake.client.drop_table(other.identifier)
    table = lake.table(batches=2, properties=properties if metadata == "orders/meta" else {}, **place)
    let_pass(lake.folder, 30 * DAY)

    table.dredger("vacuum", status=None)

    assert {path for path in theirs if path.suffix != ".crc"} <= set(contents(lake.folder))
    assert_ids(state, ids_of(0, 1))
    assert_ids(table.state(), ids_of(0, 1))


def test_a_table_that_writes_its_data_into_this_ones_folder(lake):
    table = lake.table()
    guest = lake.table("guest", batches=2, properties={"write.data.path": f"file://{table.folder}/data/guest"})
    let_pass(lake.folder, 30 * DAY)
    assert table.dredger("vacuum")["snapshots_expired"] == 2
    assert_ids(guest.state(), ids_of(0, 1))


@pytest.mark.parametrize("mark", ["property", "summary", "uniform", "onelake"])
def test_an_iceberg_mirror_is_refused(lake, mark):
    properties = {"property": {XTABLE: synced_from("HUDI")}, "uniform": {"delta-version": "2"}}
    table = lake.table(batches=2, properties=properties.get(mark))
    if mark == "summary":
        table.append(2, snapshot_properties={XTABLE: synced_from("HUDI")})
    if mark == "onelake":
        (table.folder / "metadata" / "latest_conversion_log.txt").write_text("Status: Succeeded")
    assert_refused(table, lake.folder, "mirror")


@pytest.mark.parametrize("log_in", ["data", "."], ids=["xtable's layout", "onelake's"])
def test_a_delta_mirror_is_left_alone_and_its_source_is_maintained(lake, log_in):
    table = lake.table()
    mirror = delta_over(table.folder / log_in, table.state().data, {XTABLE: synced_from("ICEBERG")})
    before = contents(lake.folder)

    assert "mirror" in cli.report("maintain", mirror, *NO_RETENTION, status=1)["error"]
    cli.run("maintain", lake.folder, "--recursive", *NO_RETENTION, status=None)
    assert contents(lake.folder) == before

    table.dredger("maintain", *NO_RETENTION)
    let_pass(lake.folder, 10 * DAY)
    table.dredger("vacuum")
    assert (len(table.state().data), len(table.history())) == (1, 1)
    assert_ids(table.state(), ids_of(0, 1, 2))
    assert delta_ids(mirror) == ids_of(0, 1, 2)


def test_the_delta_source_of_an_iceberg_mirror_keeps_what_the_mirror_names(lake):
    delta = lake.folder / "orders"
    for number in range(2):
        write_deltalake(delta, batch(number), mode="append")
    mirror = lake.table(batches=0, properties={XTABLE: synced_from("DELTA")})
    mirror.writer().add_files(DeltaTable(delta).file_uris())
    write_deltalake(delta, batch(2), mode="append")

    report = cli.report("maintain", delta, *NO_RETENTION)

    assert (report["compact"]["files_removed"], report["vacuum"]["files_deleted"]) == (3, 1)
    assert delta_ids(delta) == ids_of(0, 1, 2)
    assert_ids(mirror.state(), ids_of(0, 1))
