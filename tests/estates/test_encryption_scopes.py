"""On Azure, what Dredger writes has the encryption scope of what it replaces."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from azure.storage.blob import ContainerClient

from minio.tables import ROWS_PER_FILE, append_large_files, create, ids_of, read_ids
from support.azurite import ACCOUNT, KEY
from support.cli import report
from support.gcs import stand_in
from support.minio import commit_name


class Scoped:
    """A table as it is seen through the stand-in, since Azurite itself forgets scopes."""

    def __init__(self, table, url):
        self.table, self.env = table, table.server.variables(url)
        self.client = ContainerClient(f"{url}/{ACCOUNT}", table.bucket, {"account_name": ACCOUNT, "account_key": KEY})

    def encrypt(self, name, scope):
        self.client.upload_blob(self.table.prefix + name, self.table.get(name), overwrite=True, encryption_scope=scope)

    def scope_of(self, name):
        return self.client.get_blob_client(self.table.prefix + name).get_blob_properties().encryption_scope

    def outputs(self):
        return {name: self.scope_of(name) for name in self.table.etags() if name.startswith("dredger-")}


@pytest.fixture
def scoped(azurite):
    with stand_in("scopes", azurite.port) as port:
        yield Scoped(azurite.new_bucket() / "events", f"http://127.0.0.1:{port}")


def test_outputs_keep_their_inputs_scope_and_different_scopes_are_not_merged(scoped):
    table, scopes = create(scoped.table), ["finance", "legal", None]
    for number in range(6):
        scoped.encrypt(f"staged-{number}.parquet", scopes[number % 3])

    # A run may leave some scopes' files for the next.
    for _ in scopes:
        report("compact", table, env=scoped.env)

    for name, scope in scoped.outputs().items():
        ids = pq.read_table(pa.BufferReader(table.get(name)))["id"].to_pylist()
        assert {scopes[row // ROWS_PER_FILE % 3] for row in ids} == {scope}
    assert set(scoped.outputs().values()) == set(scopes)
    assert read_ids(table) == ids_of(range(6))


def test_an_output_of_several_blocks_and_its_commit_keep_the_scope(scoped):
    table = create(scoped.table, files=0)
    append_large_files(table)
    for name in table.etags():
        scoped.encrypt(name, "finance")

    done = report("compact", table, "--memory", "128MiB", "--compression", "snappy", env=scoped.env)

    ((output, scope),) = scoped.outputs().items()
    assert len(table.client.get_blob_client(table.prefix + output).get_block_list()[0]) > 1
    assert scope == scoped.scope_of(commit_name(done["version"])) == "finance"
