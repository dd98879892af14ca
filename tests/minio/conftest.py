from contextlib import ExitStack

import pytest

from support.fake_lambda import start_function
from support.fake_s3 import start_fake_s3
from support.minio import missing_prerequisite, start_minio
from support.proxy import proxy_to
from support.require import skip_or_fail


@pytest.fixture(scope="session")
def server():
    if reason := missing_prerequisite():
        skip_or_fail(reason)
    with start_minio() as minio:
        yield minio


@pytest.fixture
def bucket(server):
    return server.new_bucket()


@pytest.fixture
def proxy(server):
    with proxy_to(server.port) as recorder:
        yield recorder


@pytest.fixture
def defaults(server, proxy):
    """An environment that sends Dredger through the proxy, with every setting at its default."""
    return server.variables(proxy.url)


@pytest.fixture
def env(defaults):
    """The same, but with no waiting for commits to settle."""
    return {**defaults, "DREDGER_WRITERS": "conditional"}


@pytest.fixture
def s3():
    """An S3 in memory, for the faults and features that MinIO does not have."""
    with start_fake_s3() as fake:
        yield fake


@pytest.fixture
def lake(s3):
    return s3.bucket("lake")


@pytest.fixture
def state(s3):
    return s3.bucket("state")


@pytest.fixture
def s3_env(s3):
    """An environment that sends Dredger to `s3`, with no waiting for commits to settle."""
    return {**s3.variables(), "DREDGER_WRITERS": "conditional"}


@pytest.fixture
def function(s3_env, lake, state):
    """Starts a function from cold, on `lake` and `state`. Keywords are settings: `mode` sets DREDGER_MODE."""
    with ExitStack() as running:

        def start(name, **settings):
            settings = {"bucket": lake.bucket, "state_bucket": state.bucket, **settings}
            variables = {f"DREDGER_{key.upper()}": str(value) for key, value in settings.items()}
            started = running.enter_context(start_function(name, {**s3_env, **variables}))
            # pytest shows this only if the test fails.
            running.callback(lambda: print(started.output.read_text()[-4000:]))
            return started

        yield start
