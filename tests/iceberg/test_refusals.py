"""What cannot be done safely is refused by name, and the table is untouched."""

import json
from pathlib import Path

import pytest

from iceberg.catalogs import HadoopTable, contents
from iceberg.relocate import relocate
from iceberg.state import plain
from support import cli


def with_property(name, value):
    return lambda metadata: metadata["properties"].update({name: value})


def with_transform(metadata):
    metadata["partition-specs"][-1]["fields"][0]["transform"] = "zigzag[4]"


def with_type(metadata):
    metadata["schemas"][-1]["fields"][-1]["type"] = "quaternion"


# What the error must name, and the change to the metadata.
REFUSALS = {
    "version": lambda metadata: metadata.update({"format-version": 4}),
    "encrypt": with_property("encryption.key-id", "key"),
    "write.location-provider.impl": with_property("write.location-provider.impl", "com.example.Locations"),
    "write.wap.enabled": with_property("write.wap.enabled", "true"),
    "view": lambda metadata: metadata.update({"view-uuid": metadata["table-uuid"]}),
    "zigzag": with_transform,
    "quaternion": with_type,
    "elsewhere": lambda metadata: metadata.update(location=metadata["location"] + "-elsewhere"),
}


@pytest.fixture
def table(lake, storage, tmp_path):
    """Without a catalog, which would itself reject most of these."""
    copy = HadoopTable(storage, "db", "t", str(tmp_path))
    relocate(lake.table(partitioned=True, batches=2).folder, Path(copy.folder))
    return copy


def change_metadata(table, change):
    state = table.state()
    change(state.metadata)
    Path(state.path).write_text(json.dumps(state.metadata))


@pytest.mark.parametrize("word", REFUSALS)
def test_it_is_refused_by_name(table, word):
    change_metadata(table, REFUSALS[word])
    before = contents(Path(table.warehouse))
    for command in (["compact"], ["maintain", *cli.NO_RETENTION]):
        assert word in json.dumps(table.dredger(*command, status=1)).replace(table.folder, "").lower()
        assert contents(Path(table.warehouse)) == before


@pytest.mark.parametrize("damage", ["cut", "missing", "vast block"])
@pytest.mark.parametrize("kind", ["list", "manifest"])
def test_damaged_manifests_stop_everything(table, kind, damage):
    state = table.state()
    file = Path(plain(state.snapshot["manifest-list"] if kind == "list" else state.manifests[0]["manifest_path"]))
    sound = file.read_bytes()
    # The header ends with the marker that also ends each block.
    header = sound[: sound.index(sound[-16:]) + 16]
    if damage == "missing":
        file.unlink()
    else:
        file.write_bytes(sound[:-20] if damage == "cut" else header + b"\x02\xfe\xff\xff\xff\xff\xff\x7f" + sound[-40:])
    before = contents(Path(table.folder))
    assert file.name in json.dumps(table.dredger("maintain", *cli.NO_RETENTION, status=1))
    assert contents(Path(table.folder)) == before


def test_a_manifest_cut_at_the_end_of_a_block_is_not_taken_for_whole(table):
    """What is left is valid Avro. Only the list's length and counts show that entries are missing."""
    file = Path(plain(table.state().manifests[0]["manifest_path"]))
    sound = file.read_bytes()
    file.write_bytes(sound[: sound.index(sound[-16:]) + 16])
    before = contents(Path(table.folder))
    table.dredger("maintain", "--all", *cli.NO_RETENTION, status=1)
    assert contents(Path(table.folder)) == before


@pytest.mark.parametrize("text", [b"", b'{"format-version": 2', b"[" * 100_000], ids=["empty", "cut", "deep"])
def test_damaged_metadata_is_not_passed_over_for_an_older_version(table, text):
    Path(table.metadata_path()).write_bytes(text)
    before = contents(Path(table.folder))
    table.dredger("maintain", *cli.NO_RETENTION, status=1)
    assert contents(Path(table.folder)) == before


def test_unknown_fields_of_the_metadata_are_kept(table):
    def add(metadata):
        metadata["x-vendor"] = {"big": 2**63 - 1}
        metadata["snapshots"][-1]["x-vendor"] = [1]

    change_metadata(table, add)
    parent = table.state().snapshot["snapshot-id"]
    assert table.dredger("compact")["outcome"] == "committed"
    after = table.state()
    assert (after.metadata["x-vendor"], after.snapshots[parent]["x-vendor"]) == ({"big": 2**63 - 1}, [1])


def test_a_stale_hint_does_not_hide_the_newest_version(table):
    newest = table.state()
    (Path(table.folder) / "metadata" / "version-hint.text").write_text("1")
    assert table.dredger("compact")["rows"] == 20
    assert table.state().snapshot["parent-snapshot-id"] == newest.snapshot["snapshot-id"]
