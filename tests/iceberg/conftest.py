import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.register_assert_rewrite("iceberg.audit", "iceberg.cases", "iceberg.catalogs", "iceberg.readers")

from iceberg.catalogs import BUCKET  # noqa: E402
from iceberg.small_tables import Lake  # noqa: E402
from iceberg.state import Storage  # noqa: E402
from support.iceberg_rest import proxy_to_catalog, start_catalog  # noqa: E402
from support.iceberg_spark import start_iceberg_spark  # noqa: E402
from support.iceberg_tools import missing_prerequisite  # noqa: E402
from support.ministack import start_ministack  # noqa: E402
from support.net import free_port  # noqa: E402
from support.require import skip_or_fail  # noqa: E402

NAMESPACES = (f"db{number}" for number in itertools.count())


@pytest.fixture(scope="session")
def storage(tmp_path_factory):
    if reason := missing_prerequisite():
        skip_or_fail(reason)
    with start_ministack(tmp_path_factory.mktemp("ministack"), enforces_iam=False) as aws:
        aws.s3.create_bucket(Bucket=BUCKET)
        yield Storage(aws)


@pytest.fixture(scope="session")
def hadoop_warehouse(tmp_path_factory):
    return tmp_path_factory.mktemp("hadoop")


@pytest.fixture(scope="session")
def spark_and_catalog(storage, hadoop_warehouse, tmp_path_factory):
    port, aws = free_port(), storage.aws.url
    url = f"http://127.0.0.1:{port}"
    s3 = {"client.region": "us-east-1", "s3.endpoint": aws, "s3.path-style-access": "true"}
    catalogs = {
        "rest": {"type": "rest", "uri": url, "rest-metrics-reporting-enabled": "false", **s3},
        "glue": {"type": "glue", "glue.endpoint": aws, "warehouse": f"s3://{BUCKET}/glue", **s3},
        "hadoop": {"type": "hadoop", "warehouse": str(hadoop_warehouse)},
    }
    with start_iceberg_spark(catalogs) as spark:
        spark.start_catalog(port, tmp_path_factory.mktemp("rest"), aws)
        for catalog in catalogs:
            spark.sql(f"create namespace {catalog}.db")
        yield spark, url


@pytest.fixture(scope="session")
def spark(spark_and_catalog):
    return spark_and_catalog[0]


@pytest.fixture(scope="session")
def catalog(request, storage, tmp_path_factory):
    """The REST catalog's URL. It has a JVM of its own only if no test of this run needs Spark."""
    if any("spark" in item.fixturenames for item in request.session.items):
        yield request.getfixturevalue("spark_and_catalog")[1]
    else:
        with start_catalog(tmp_path_factory.mktemp("rest"), storage.aws.url) as url:
            yield url


@pytest.fixture(scope="module")
def side_by_side(request):
    """Start `work(name)` for every selected test of the module that has a `name`, a few at a time.

    Spark answers a tiny query on one core, so this halves the time. Each test then waits for its own result.
    """
    pool = ThreadPoolExecutor(3)

    def start(work):
        tests = (item for item in request.session.items if item.module is request.module)
        names = [item.callspec.params["name"] for item in tests if "name" in item.fixturenames]
        return {name: pool.submit(work, name) for name in names}

    yield start
    pool.shutdown(cancel_futures=True)


@pytest.fixture
def lake(storage, catalog, tmp_path):
    """Its tables leave the catalogs afterwards, or every later vacuum would look at them."""
    made = Lake(storage, catalog, next(NAMESPACES), tmp_path)
    yield made
    made.drop()


@pytest.fixture
def proxy(catalog):
    with proxy_to_catalog(catalog) as running:
        yield running
