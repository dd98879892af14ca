"""Glue through a proxy: the tables that are another's to maintain, and races for a table's entry."""

import itertools
import json

import pytest
from pyiceberg.catalog.glue import GlueCatalog

from iceberg.audit import assert_only_needed_files_remain
from iceberg.catalogs import BUCKET, GlueTable
from iceberg.readers import pyiceberg_rows
from iceberg.small_tables import SCHEMA, batch, ids_of
from support.cli import NO_RETENTION
from support.iceberg_rest import Reply, proxy_to_catalog
from support.iceberg_tools import pyiceberg_properties

OPTIMIZERS = ["compaction", "retention", "orphan_file_deletion"]
COMMANDS = [["compact"], ["vacuum", *NO_RETENTION], ["maintain", *NO_RETENTION]]
# Glue's answers to a request that took effect. A gateway that sends it again turns a success into a conflict.
LOST_REPLIES = {
    "none": None,
    "error": Reply(500, {"__type": "InternalServiceException", "Message": "Lost"}),
    "conflict": Reply(400, {"__type": "ConcurrentModificationException", "Message": "Lost"}),
}


@pytest.fixture
def glue(storage):
    with proxy_to_catalog(storage.aws.url) as proxy:
        yield proxy


@pytest.fixture
def table(lake):
    return create_table(lake, BUCKET)


def client(table):
    return GlueCatalog("glue", table.storage.glue, **pyiceberg_properties(table.storage.aws.url))


def create_table(lake, bucket):
    """With three files to merge, and two snapshots to expire."""
    table = GlueTable(lake.storage, lake.namespace, "orders")
    client(table).create_namespace(table.namespace)
    writer = client(table).create_table(table.identifier, SCHEMA, f"s3://{bucket}/{table.namespace}/{table.name}")
    for number in range(3):
        writer.append(batch(number))
    return table


def append(table, number):
    client(table).load_table(table.identifier).append(batch(number))


def dredger(table, glue, *words, status=0):
    return table.dredger(*words, status=status, env={"AWS_ENDPOINT_URL_GLUE": glue.url})


def ids(table):
    return sorted(row["id"] for row in pyiceberg_rows(table.state()))


def operations(table):
    """Of all the snapshots, oldest first."""
    snapshots = sorted(table.state().snapshots.values(), key=lambda snapshot: snapshot["sequence-number"])
    return [snapshot["summary"]["operation"] for snapshot in snapshots]


def assert_refused(table, glue, cause, bucket=BUCKET):
    def everything():
        return table.entry(), table.storage.aws.keys(bucket, f"{table.namespace}/")

    before = everything()
    for command in COMMANDS:
        assert cause in dredger(table, glue, *command, status=1)["error"]
        assert everything() == before
    assert not glue.commits()


def with_optimizers(table, glue, enabled):
    """MiniStack has none. `enabled` has the state of each that the table has, by type."""

    def answer(request):
        if request.glue_action != "GetTableOptimizer":
            return glue.forward(request)
        asked = json.loads(request.body)
        assert (asked["CatalogId"], asked["DatabaseName"], asked["TableName"]) == own
        if asked["Type"] not in enabled:
            return Reply(400, {"__type": "EntityNotFoundException", "Message": "No such optimizer"})
        optimizer = {"type": asked["Type"], "configuration": {"enabled": enabled[asked["Type"]]}}
        return Reply(200, {"TableOptimizer": optimizer})

    own = table.entry()["CatalogId"], table.namespace, table.name
    glue.answer = answer


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_a_table_with_an_enabled_optimizer_is_refused(table, glue, kind):
    with_optimizers(table, glue, {kind: True})
    assert_refused(table, glue, f"{kind} optimizer")


def test_an_optimizer_that_is_off_or_absent_is_no_obstacle(table, glue):
    with_optimizers(table, glue, {"compaction": False})
    report = dredger(table, glue, "compact")
    assert (report["outcome"], report["warnings"]) == ("committed", [])


def failing_optimizers(glue, kind, status=400, times=None):
    """The first so many questions about them get this error, or all do."""
    usual, asked = glue.answer, itertools.count()

    def answer(request):
        if request.glue_action == "GetTableOptimizer" and (times is None or next(asked) < times):
            return Reply(status, {"__type": kind, "Message": "Not now"})
        return usual(request)

    glue.answer = answer


def test_a_table_whose_optimizers_may_not_be_asked_about_is_refused(table, glue):
    failing_optimizers(glue, "AccessDeniedException")
    assert_refused(table, glue, "glue:GetTableOptimizer")


@pytest.mark.parametrize(("kind", "status"), [("ThrottlingException", 400), ("InternalServiceException", 500)])
def test_a_question_about_optimizers_that_fails_is_asked_again(table, glue, kind, status):
    with_optimizers(table, glue, {"retention": True})
    failing_optimizers(glue, kind, status, times=len(OPTIMIZERS))
    assert "retention optimizer" in dredger(table, glue, "vacuum", *NO_RETENTION, status=1)["error"]
    assert not glue.commits()


def test_throttling_that_does_not_end_is_not_taken_for_consent(table, glue):
    failing_optimizers(glue, "ThrottlingException")
    assert "ptimizer" in dredger(table, glue, "vacuum", *NO_RETENTION, status=1)["error"]
    assert not glue.commits()


def test_an_emulator_that_lacks_the_operation_has_no_optimizers(table, glue):
    report = dredger(table, glue, "compact")
    assert (report["outcome"], report["warnings"]) == ("committed", [])


@pytest.mark.parametrize(
    ("cause", "fields"),
    [
        ("resource link", {"TargetTable": {"CatalogId": "111122223333", "DatabaseName": "sales", "Name": "orders"}}),
        ("federated table", {"FederatedTable": {"Identifier": "orders", "ConnectionName": "metastore"}}),
        ("materialized view", {"IsMaterializedView": True}),
        ("view", {"ViewDefinition": {"Representations": [{"Dialect": "SPARK", "ViewOriginalText": "select 1"}]}}),
    ],
    ids=["link", "federated", "materialized view", "view definition"],
)
def test_a_table_that_another_catalog_or_glue_itself_owns_is_refused(table, glue, cause, fields):
    """MiniStack does not keep these fields."""

    def answer(request):
        reply = glue.forward(request)
        if request.glue_action == "GetTable":
            reply.body["Table"].update(fields)
        return reply

    glue.answer = answer
    assert_refused(table, glue, cause)


def test_a_table_of_s3_tables_is_refused(lake, glue):
    bucket = f"{lake.namespace}--table-s3"
    lake.storage.aws.s3.create_bucket(Bucket=bucket)
    assert_refused(create_table(lake, bucket), glue, "S3 Tables", bucket)


def test_an_append_just_before_the_commit_is_kept(table, glue):
    glue.before_first_commit(lambda: append(table, 3))
    report = dredger(table, glue, "compact")
    assert (report["outcome"], report["commits"], len(glue.commits())) == ("committed", 1, 2)
    assert operations(table) == ["append"] * 4 + ["replace"]
    assert (len(table.state().data), ids(table)) == (2, ids_of(0, 1, 2, 3))


def test_an_append_just_before_the_expiry_is_kept(table, glue):
    needed = table.state().reachable()
    glue.before_first_commit(lambda: append(table, 3))
    dredger(table, glue, "vacuum", *NO_RETENTION)
    assert len(glue.commits()) == 2
    # The third was current at the cutoff.
    assert (operations(table), ids(table)) == (["append"] * 2, ids_of(0, 1, 2, 3))
    assert_only_needed_files_remain(table.state(), needed)


@pytest.mark.parametrize("later", [[], [3]], ids=["alone", "before an append"])
@pytest.mark.parametrize("reply", LOST_REPLIES)
def test_a_commit_whose_reply_is_lost_counts_once(table, glue, reply, later):
    def lose(request):
        assert glue.forward(request).status == 200
        landed.update({table.metadata_path(), *table.state().reachable()})
        for number in later:
            append(table, number)
        return LOST_REPLIES[reply]

    landed = set()
    glue.at_first_commit(lose)
    report = dredger(table, glue, "compact")
    assert (report["outcome"], report["commits"], report["files_removed"]) == ("committed", 1, 3)
    assert len(glue.commits()) == 1
    assert landed <= table.state().stored()
    assert operations(table) == ["append"] * 3 + ["replace"] + ["append"] * len(later)
    assert ids(table) == ids_of(0, 1, 2, *later)


def test_an_expiry_whose_reply_is_lost_is_finished(table, glue):
    needed = table.state().reachable()
    glue.at_first_commit(lambda request: glue.forward(request) and None)
    report = dredger(table, glue, "vacuum", *NO_RETENTION)
    assert (report["snapshots_expired"], len(glue.commits())) == (2, 1)
    assert (operations(table), ids(table)) == (["append"], ids_of(0, 1, 2))
    assert_only_needed_files_remain(table.state(), needed)
