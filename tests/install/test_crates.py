"""The compiler keeps each crate to those that it depends on. These are the ones that it must never gain."""

import json
import subprocess

import pytest

from support.paths import ROOT

FORMATS = {"delta", "iceberg"}
CLOUDS = {"store-aws", "store-azure-gcs", "aws"}


@pytest.fixture(scope="module")
def below():
    """Gives all of our crates that one is built on, its tests too."""
    command = ["cargo", "metadata", "--no-deps", "--format-version=1"]
    packages = json.loads(subprocess.check_output(command, cwd=ROOT))["packages"]
    direct = {it["name"]: [each["name"] for each in it["dependencies"] if each.get("path")] for it in packages}

    def walk(name):
        return {found for each in direct[name] for found in {each, *walk(each)}}

    return lambda crate: {name.removeprefix("dredger-") for name in walk(f"dredger-{crate}")}


@pytest.mark.parametrize(
    ("crate", "forbidden"),
    [
        ("parquet", FORMATS | CLOUDS | {"table"}),
        ("delta", {"iceberg"} | CLOUDS),
        ("iceberg", {"delta"}),
        ("ops", FORMATS | CLOUDS),
        ("sim-world", FORMATS | {"parquet", "table"}),
    ],
)
def test_a_crate_is_not_built_on(below, crate, forbidden):
    assert "base" in below(crate)
    assert below(crate) & forbidden == set()
