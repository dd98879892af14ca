"""The commands on Azurite and on the stand-in for GCS, with delta-rs as the writer and the reader."""

import time

import numpy as np
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from minio.racing import assert_compactors_race_and_die_safely
from minio.tables import create, ids_of, our_versions, put_commit, put_orphans, read_ids, write_table
from support import cli, log
from support.azurite import ONELAKE
from support.cli import NO_RETENTION, report
from support.gcs import stand_in
from support.log import DAY
from support.store_contract import assert_keeps_the_store_contract

ASKS_FOR_MANIFESTS = {"delta.compatibility.symlinkFormatManifest.enabled": "true"}
MANIFEST = "_symlink_format_manifest/manifest"


# It may have to compile the tests first.
@pytest.mark.timeout(1800)
def test_it_keeps_the_store_contract(bucket, env):
    assert_keeps_the_store_contract(bucket / "contract", env)


def test_no_row_is_lost_doubled_or_revived_while_compactors_race_and_die(bucket, tmp_path):
    assert_compactors_race_and_die_safely(bucket / "events", {}, tmp_path, appends=40, deaths=6)


def test_writers_need_no_proof(bucket, env):
    table = create(bucket / "events")
    put_commit(table, 1, [log.commit_info(engine=log.SPARK)])

    assert report("compact", table, env=env)["outcome"] == "committed"


def test_nothing_settles(bucket, env, tmp_path):
    """On S3 a checkpoint at a version of ours would wait for two days."""
    table = (bucket / "events").upload(write_table(tmp_path, files=10))

    done = report("maintain", table, *NO_RETENTION, env=env)

    assert done["log"]["checkpoint"] == done["compact"]["version"] == 10
    assert done["vacuum"]["warnings"] == []
    assert read_ids(table) == ids_of(range(10))


@pytest.mark.parametrize("mode", [[], ["--lite"]], ids=["full", "lite"])
def test_vacuum_takes_what_has_expired_and_nothing_else(bucket, env, tmp_path, mode):
    days = ["a b", "50%", "é/x", "a"]
    source = write_table(tmp_path / "source", files=8, days=days)
    cli.run("compact", source)
    write_table(source / "day=a-nested", files=2)
    (source / "notes.txt").write_text("keep")
    log.age(source, 30 * DAY)
    table = (bucket / "lake/events").upload(source)
    neighbour = (bucket / "lake/events-2").upload(source)
    before = table.data_files()
    orphans = put_orphans(table, 3)
    table.put("part-young.parquet", b"PAR1")

    rehearsed = report("vacuum", table, *mode, "--dry-run", "--list", env=env)
    done = report("vacuum", table, *mode, "--list", env=env)

    assert done["files"] == rehearsed["files"]
    assert (done["deleted"]["removed"]["files"], done["cross_checked"]) == (8, True)
    assert orphans & table.data_files() == (orphans if mode else set())
    assert table.data_files() - orphans == before - set(done["files"]) | {"part-young.parquet"}
    assert read_ids(table) == ids_of(range(8))
    assert read_ids(table / "day=a-nested") == ids_of(range(2))
    assert neighbour.data_files() == before


def test_vacuum_resumes_and_deletes_more_than_one_batch(bucket, env, tmp_path):
    table = (bucket / "events").upload(write_table(tmp_path))
    orphans = sorted(put_orphans(table, 400))

    report("vacuum", table, "--resume-from", orphans[99], env=env)

    assert table.data_files() & set(orphans) == set(orphans[:100])
    assert read_ids(table) == ids_of(range(6))


def test_log_cleanup_leaves_a_log_that_delta_rs_reads(bucket, env, tmp_path):
    source = write_table(tmp_path, files=3)
    DeltaTable(source).create_checkpoint()
    log.age(source, 60 * DAY)
    table = (bucket / "events").upload(source)

    done = report("maintain", table, env=env)

    assert (done["log"]["log_files_deleted"], done["log"]["cross_checked"]) == (2, True)
    assert read_ids(table) == ids_of(range(3))


def test_an_output_of_several_parts_is_whole(bucket, env):
    table, rng = bucket / "events", np.random.default_rng(0)
    for number in range(3):
        ids = np.arange(number * 500_000, (number + 1) * 500_000)
        rows = pa.table({"id": ids, "noise": rng.integers(0, 2**63 - 1, len(ids))})
        write_deltalake(str(table), rows, mode="append", storage_options=env)

    done = report("compact", table, "--memory", "128MiB", "--verify", env=env)

    assert done["files_after"] == 1 and done["bytes_after"] > 10 << 20
    assert read_ids(table) == list(range(1_500_000))


def test_watch_and_the_commands_that_go_with_it(bucket, env, tmp_path):
    source, state = write_table(tmp_path / "source"), tmp_path / "state"
    due, excluded = ((bucket / name).upload(source) for name in ("lake/a/due", "lake/held"))
    state.mkdir()
    (state / "rules.toml").write_text(f'[[rule]]\npath = "{excluded}"\nexclude = true\n')

    cli.run("watch", bucket / "lake", "--once", "--min-files", 4, "--state", state, env=env)

    assert (our_versions(due), our_versions(excluded)) == ([6], [])
    states = {entry["table"]: entry["state"] for entry in report("status", "--state", state, env=env)["tables"]}
    assert states == {str(due): "healthy", str(excluded): "excluded"}
    assert report("history", due, "--state", state, env=env)["jobs"]
    assert len(report("doctor", bucket / "lake", env=env)["tables"]) == 2
    assert "only on S3" in report("undelete", due, "--since", "1d", status=1, env=env)["error"]
    assert read_ids(due) == ids_of(range(6))


def test_manifests_are_replaced_under_a_condition(bucket, env):
    table = bucket / "events"
    create(table, properties=ASKS_FOR_MANIFESTS)
    table.put(MANIFEST, b"")

    report("maintain", table, *NO_RETENTION, env=env)

    (live,) = table.data_files() - {MANIFEST}
    assert table.get(MANIFEST).decode() == f"{table}/{live}\n"


@pytest.mark.parametrize(
    "url",
    [
        "abfss://{}@devstoreaccount1.dfs.core.windows.net/my events/",
        "abfs://{}/my events",
        " https://devstoreaccount1.blob.core.windows.net/{}/my%20events",
    ],
)
def test_every_form_of_url_leads_to_the_table(azurite, tmp_path, url):
    table = (azurite.new_bucket() / "my events").upload(write_table(tmp_path))

    assert report("compact", url.format(table.bucket), env=azurite.variables())["files_removed"] == 6


def test_onelake_gets_single_deletes_when_it_refuses_a_batch(azurite, tmp_path):
    workspace = azurite.new_bucket(ONELAKE)
    table = (workspace / "sales.Lakehouse/Tables/events").upload(write_table(tmp_path, days=["50% é"]))
    url = f"abfss://{workspace.bucket}@onelake.dfs.fabric.microsoft.com/{table.prefix}"

    with stand_in("onelake", azurite.port) as port:
        done = report("maintain", url, *NO_RETENTION, env=azurite.variables(f"http://127.0.0.1:{port}"))

    assert (done["vacuum"]["files_deleted"], len(table.data_files())) == (6, 1)


def test_a_file_that_cannot_be_deleted_is_named(azurite, tmp_path):
    table = (azurite.new_bucket() / "events").upload(write_table(tmp_path))
    leased, *others = sorted(put_orphans(table, 3))
    table.client.get_blob_client(table.prefix + leased).acquire_lease()

    done = report("vacuum", table, status=1, env=azurite.variables())

    assert [failure["file"] for failure in done["failures"]] == [table.prefix + leased]
    assert done["files_deleted"] == len(others)


def test_a_key_that_cannot_be_listed_stops_the_vacuum_and_is_named(azurite, tmp_path):
    table = (azurite.new_bucket() / "events").upload(write_table(tmp_path))
    table.put_all([("odd//part.parquet", b"PAR1", time.time() - 30 * DAY)])

    assert "events/odd//" in report("vacuum", table, status=1, env=azurite.variables())["error"]


def test_a_clock_that_differs_from_the_servers_stops_the_vacuum(azurite, tmp_path):
    table = (azurite.new_bucket() / "events").upload(write_table(tmp_path))
    azurite.clock.write_text(str(log.now_millis() - 8 * DAY * 1000))
    try:
        assert "clock" in report("vacuum", table, status=1, env=azurite.variables())["error"]
    finally:
        azurite.clock.write_text("")


@pytest.mark.parametrize(
    ("url", "named"),
    [
        ("https://acme.blob.core.windows.net/lake/t?sv=1&sig=SECRET", "AZURE_STORAGE_SAS_TOKEN"),
        ("abfss://lake@acme.example.com/t", "abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH"),
        ("az:///t", "no bucket or container"),
    ],
)
def test_a_bad_url_gets_its_remedy(url, named):
    errors = cli.run("compact", url, status=2).stderr

    assert named in errors and "SECRET" not in errors


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AZURE_STORAGE_TOKEN", "two\nlines"),
        ("AZURE_TIMEOUT", "30"),
        ("AZURE_STORAGE_ENDPOINT", "127.0.0.1:1"),
        ("AZURITE_BLOB_STORAGE_URL", "localhost:1"),
    ],
)
def test_a_bad_variable_is_named(name, value):
    assert f"{name} is not valid" in cli.run("compact", "az://lake/t", status=2, env={name: value}).stderr


def test_variables_as_a_shell_leaves_them_work(azurite, tmp_path):
    table = (azurite.new_bucket() / "events").upload(write_table(tmp_path))
    sloppy = {"AZURE_STORAGE_TOKEN": "", "AZURE_TIMEOUT": "", "AZURE_STORAGE_USE_EMULATOR": "true\n"}

    assert report("compact", table, env={**azurite.variables(), **sloppy})["files_removed"] == 6


def test_a_container_that_does_not_exist_is_named_in_one_line(azurite):
    error = report("compact", "az://typo/events", status=1, env=azurite.variables())["error"]

    assert "az://typo/" in error and "ContainerNotFound;" in error


def test_an_odd_key_beside_the_tables_does_not_stop_watch(azurite, tmp_path):
    lake = azurite.new_bucket() / "lake"
    table = (lake / "z").upload(write_table(tmp_path / "source"))
    lake.put("m/junk//x", b"")

    arguments = ["--once", "--min-files", 4, "--state", tmp_path / "state"]
    cli.run("watch", lake, *arguments, status=None, env=azurite.variables())

    assert our_versions(table) == [6]


@pytest.mark.parametrize(
    "start", ["abfss://{}@devstoreaccount1.dfs.core.windows.net", "wasbs://{}@devstoreaccount1.blob.core.windows.net"]
)
def test_manifests_keep_the_form_of_url_that_their_readers_use(azurite, start):
    table = create(azurite.new_bucket() / "events", properties=ASKS_FOR_MANIFESTS)
    folder = f"{start.format(table.bucket)}/events"
    table.put(MANIFEST, f"{folder}/staged-0.parquet\n".encode())

    report("maintain", table, *NO_RETENTION, env=azurite.variables())

    (live,) = table.data_files() - {MANIFEST}
    assert table.get(MANIFEST).decode() == f"{folder}/{live}\n"
