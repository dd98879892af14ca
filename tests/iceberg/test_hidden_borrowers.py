"""An Iceberg table keeps the files that it borrowed even where it is hard to find, or cannot be read."""

import shutil
import stat
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from iceberg.readers import assert_ids
from iceberg.small_tables import DAY, SCHEMA, batch, ids_of, let_pass
from iceberg.state import plain
from support import cli, hadoop_table, log
from support.cli import NO_RETENTION
from support.readers import delta_rs_rows
from support.watch import Watch


class Loan:
    """A Delta table has removed two files long ago. `borrower`, PyIceberg's handle on a table, has the first."""

    def __init__(self, source, borrower):
        write_deltalake(source, batch(0))
        (self.lent,) = source.glob("*.parquet")
        borrower.add_files([str(self.lent)])
        write_deltalake(source, batch(1), mode="append")
        DeltaTable(source).delete()
        log.age(source, 30 * DAY)
        self.source, self.both = source, set(source.glob("*.parquet"))

    def assert_only_the_lent_file_is_left(self):
        assert set(self.source.glob("*.parquet")) == {self.lent}

    def assert_nothing_was_deleted(self):
        assert set(self.source.glob("*.parquet")) == self.both


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


def test_a_borrower_that_shares_its_folder_with_a_delta_log(root):
    write_deltalake(root / "both", batch(5))
    loan = Loan(root / "source", hadoop_table.create(root / "both", SCHEMA))

    cli.run("vacuum", loan.source, "--root", root)

    loan.assert_only_the_lent_file_is_left()
    assert hadoop_table.ids(root / "both") == ids_of(0)


def test_a_borrower_is_found_by_its_metadata_files_alone(lake):
    table = lake.table(batches=0, properties={"write.metadata.path": f"file://{lake.folder}/meta/orders"})
    loan, state = Loan(lake.folder / "source", table.writer()), table.state()

    cli.run("vacuum", lake.folder, "--recursive")

    loan.assert_only_the_lent_file_is_left()
    assert_ids(state, ids_of(0))


@pytest.mark.parametrize("is_watched", [False, True], ids=["recursive", "watch"])
@pytest.mark.parametrize("place", ["outer/v2", "delta/data/deep"])
def test_a_borrower_of_the_catalog_that_a_search_of_the_root_would_miss(lake, root, tmp_path, place, is_watched):
    lake.table("outer", batches=1, location=f"file://{root}/outer")
    write_deltalake(root / "delta", batch(5))
    table = lake.table(batches=0, location=f"file://{root}/{place}")
    loan = Loan(root / "source", table.writer())

    if is_watched:
        Watch(root, tmp_path / "state").once("--mode", "compact-and-vacuum", "--catalog", lake.url)
    else:
        cli.run("vacuum", root, "--recursive", "--catalog", lake.url)

    loan.assert_only_the_lent_file_is_left()
    assert_ids(table.state(), ids_of(0))


def test_a_data_folder_whose_path_only_starts_like_the_tables_own_marks_a_borrower(lake):
    host = lake.table("events_v2")
    guest = lake.table("events", batches=2, properties={"write.data.path": f"file://{host.folder}/data"})
    (orphan := host.folder / "data" / "abandoned.parquet").write_bytes(b"PAR1")
    let_pass(lake.folder, 30 * DAY)

    host.dredger("vacuum")

    assert not orphan.exists()
    assert_ids(guest.state(), ids_of(0, 1))


@pytest.mark.parametrize("trouble", ["unknown codec", "damaged manifest", "number in a summary"])
def test_a_borrower_that_cannot_be_read_holds_the_deleting_until_it_has_gone(root, trouble):
    folder = root / "borrower"
    properties = {"write.avro.compression-codec": "bzip2"} if trouble == "unknown codec" else {}
    borrower = hadoop_table.create(folder, SCHEMA, properties)
    loan = Loan(root / "source", borrower)
    if trouble == "damaged manifest":
        (manifest,) = folder.glob("metadata/*-m0.avro")
        manifest.write_bytes(manifest.read_bytes()[:-40])
    elif trouble == "number in a summary":
        metadata = Path(borrower.metadata_location)
        metadata.write_text(metadata.read_text().replace('"summary":{', '"summary":{"attempt":1,'))

    assert str(folder) in cli.report("vacuum", loan.source, "--root", root, status=1)["error"]
    loan.assert_nothing_was_deleted()

    shutil.rmtree(folder)
    assert cli.report("vacuum", loan.source, "--root", root)["files_deleted"] == 2


def test_manifests_outside_the_root_hold_a_watch_and_are_read_by_a_command(root, tmp_path):
    properties = {"write.metadata.path": str(tmp_path / "manifests")}
    loan = Loan(root / "source", hadoop_table.create(root / "borrower", SCHEMA, properties))

    Watch(root, tmp_path / "state").once("--mode", "compact-and-vacuum", status=1)
    loan.assert_nothing_was_deleted()

    cli.run("vacuum", loan.source, "--root", root)
    loan.assert_only_the_lent_file_is_left()


@pytest.mark.parametrize("data_path", ["data", "data/source"])
def test_imported_files_under_the_data_path_stay_and_dredgers_own_go(lake, data_path):
    source = lake.folder / "data" / "source"
    for number in range(2):
        write_deltalake(source, batch(number), mode="append")
    table = lake.table(batches=0, properties={"write.data.path": f"file://{lake.folder}/{data_path}"})
    table.writer().add_files([f"file://{path}" for path in source.glob("*.parquet")])
    table.dredger("compact")
    (output,) = table.state().data
    table.writer().overwrite(batch(2))

    table.dredger("vacuum", *NO_RETENTION)

    assert sorted(row["id"] for row in delta_rs_rows(source)) == ids_of(0, 1)
    assert not Path(plain(output)).exists()


def test_an_output_lies_in_its_inputs_private_folder_however_that_is_spelled(lake):
    table = lake.table(batches=0)
    table.writer().update_spec().add_identity("s").commit()
    for number in range(2):
        table.writer().append(batch(number).set_column(2, "s", pa.array(["h r"] * len(batch(number)))))
    (private,) = table.folder.glob("data/s=*")
    private.chmod(stat.S_IRWXU)

    table.dredger("compact")

    assert [Path(plain(path)).parent for path in table.state().data] == [private]
    assert_ids(table.state(), ids_of(0, 1))


def test_a_table_with_a_metadata_path_is_not_its_own_borrower_in_a_dry_run(lake):
    table = lake.table(properties={"write.metadata.path": f"file://{lake.folder}/meta/orders"})
    table.dredger("compact")
    flags = ["--root", str(lake.folder), *NO_RETENTION]

    foreseen = table.dredger("vacuum", *flags, "--dry-run")["files_deleted"]

    assert foreseen == table.dredger("vacuum", *flags)["files_deleted"] > 0
