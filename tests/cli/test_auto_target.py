"""`target-size=auto`, by dry runs on logs whose sizes are invented."""

import json

import pytest

from support import cli, log, tables

MIB, GB, TB = 1 << 20, 10**9, 10**12
AUTO = "--target-size", "auto"
ADAPTIVE = "delta.targetFileSize.adaptive"


def invented(table, table_bytes, sizes, tags=None, properties=None):
    """Files of these sizes, and a full one in another partition that brings the table to `table_bytes`."""
    tables.create(table, tables.EVENTS, ["day"], properties)
    (part,) = tables.events(1)

    def add(day, size):
        file = tables.write_file(table, part, {"day": day})
        return {"add": {**file, "size": size, "stats": json.dumps({"numRecords": size // 100}), "tags": tags}}

    tables.commit(table, [add("old", table_bytes - sum(sizes)), *(add("new", size) for size in sizes)])
    return table


def plan(table, *flags):
    return cli.report("compact", table, "--dry-run", *flags)


def planned_target(table, *flags):
    """In MiB, as told by how many files the plan makes."""
    report = plan(table, *flags)
    return report["bytes_removed"] / report["files_added"] / MIB


# They divide evenly by every target that is expected.
SMALL_FILES = [32 * MIB] * 128


@pytest.mark.parametrize(
    ("table_bytes", "mebibytes"), [(6 * GB, 128), (10 * GB, 128), (100 * GB, 256), (10 * TB, 1024), (500 * TB, 1024)]
)
def test_the_target_grows_with_the_table(table, table_bytes, mebibytes):
    assert planned_target(invented(table, table_bytes, SMALL_FILES), *AUTO) == mebibytes


@pytest.mark.parametrize(
    ("properties", "mebibytes"),
    [
        ({}, 256),
        ({ADAPTIVE: "true"}, 1024),
        ({ADAPTIVE: "false"}, 256),
        ({"dredger.targetSize": "AUTO"}, 1024),
        ({ADAPTIVE: "true", "dredger.targetSize": "512m"}, 512),
    ],
)
def test_it_is_off_until_a_property_turns_it_on(table, properties, mebibytes):
    assert planned_target(invented(table, 10 * TB, SMALL_FILES, properties=properties)) == mebibytes


@pytest.mark.parametrize(
    ("tags", "least_full"),
    [(None, 64 * MIB), ({"dredger.target": f"1:{512 * MIB}"}, 256 * MIB)],
    ids=["bare", "tagged"],
)
def test_files_that_were_full_when_written_are_not_planned(table, tags, least_full):
    invented(table, 10 * TB, [least_full] * 3 + [least_full - 1] * 2, tags)
    assert plan(table, *AUTO)["files_removed"] == 2
    assert plan(table, "--target-size", "1GiB")["files_removed"] == 5


def test_half_the_target_as_small_size_still_spares_files_that_were_full(table):
    invented(table, 100 * GB, [64 * MIB] * 3 + [MIB] * 2)

    assert plan(table, *AUTO)["files_removed"] == 2
    assert plan(table, *AUTO, "--small-size", "128MiB")["files_removed"] == 2
    assert plan(table, *AUTO, "--small-size", "127MiB")["files_removed"] == 5


def test_outputs_say_what_target_they_were_written_for(table):
    cli.run("compact", tables.small_files(table), *AUTO)
    assert [file["tags"]["dredger.target"] for file in log.live_files(table)] == [f"1:{128 * MIB}"]
