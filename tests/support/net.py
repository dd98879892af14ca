"""Loopback ports, and an environment that can reach no cloud. Standard library only."""

import functools
import json
import os
import socket
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
# How the variables begin from which the clients take endpoints and credentials.
CLOUD_VARIABLES = ("AWS_", "AZURE_", "AZURITE_", "GOOGLE_", "SERVICE_ACCOUNT", "IDENTITY_ENDPOINT")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@functools.cache
def _reserved_socket() -> socket.socket:
    reserved = socket.socket()
    reserved.bind(("127.0.0.1", 0))
    return reserved


def closed_endpoint() -> str:
    """A port that this process holds without listening, so a stray request is refused at once."""
    return f"http://127.0.0.1:{_reserved_socket().getsockname()[1]}"


def aws_variables(endpoint: str | None = None, key: str = "test", secret: str = "test") -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": endpoint or closed_endpoint(),
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


def azure_variables(endpoint: str | None = None) -> dict[str, str]:
    """With the emulator's well-known key, so that no client asks a metadata address for one."""
    return {"AZURE_STORAGE_USE_EMULATOR": "true", "AZURITE_BLOB_STORAGE_URL": endpoint or closed_endpoint()}


def gcs_variables(endpoint: str | None = None) -> dict[str, str]:
    """With a service account that needs no token."""
    account = {"client_email": "", "private_key": "", "private_key_id": ""}
    key = {**account, "gcs_base_url": endpoint or closed_endpoint(), "disable_oauth": True}
    return {"GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(key)}


def unreachable_clouds() -> dict[str, str]:
    return {**aws_variables(), **azure_variables(), **gcs_variables()}


def isolate_from_clouds() -> None:
    """Replace the user's cloud configuration, in this process and all that it starts."""
    for name in [name for name in os.environ if name.startswith(CLOUD_VARIABLES)]:
        del os.environ[name]
    os.environ.update(unreachable_clouds())


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = 60, interval: float = 0.1) -> T:
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(interval)
    return result
