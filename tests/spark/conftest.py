import functools
import shutil

import pytest

from spark.cases import CASES, build
from spark.queries import observe
from support.require import skip_or_fail
from support.spark import QUICK, missing_prerequisite, start_spark


@pytest.fixture(scope="session")
def spark():
    if reason := missing_prerequisite():
        skip_or_fail(reason)
    with start_spark({**QUICK, "spark.databricks.delta.snapshotPartitions": "1"}) as session:
        yield session


@pytest.fixture(scope="session")
def originals(spark, tmp_path_factory):
    @functools.cache
    def original(name):
        table = tmp_path_factory.mktemp("original") / name
        build(spark, CASES[name], table)
        return table, observe(spark, CASES[name], table)

    return original


@pytest.fixture
def written(originals, tmp_path):
    """A fresh copy of a table that Spark wrote, and what Spark saw in it."""

    def copy(name):
        table, seen = originals(name)
        return shutil.copytree(table, tmp_path / name), seen

    return copy
