"""A function links only what it uses."""

import pytest

from support.paths import binary

# Only the rewrite engine has this message.
ENGINE_MESSAGE = b"verification found that"


@pytest.mark.parametrize(("function", "expected"), [("compact", True), ("count", False), ("sweep", False)])
def test_only_compact_carries_the_rewrite_engine(function, expected):
    # Outside the assertion, or a failure would print the binary.
    has_engine = ENGINE_MESSAGE in binary(function).read_bytes()

    assert has_engine == expected


@pytest.mark.parametrize("function", ["compact", "count", "sweep", "vacuum"])
def test_only_vacuum_carries_deltalake_and_none_a_client_of_another_cloud(function):
    code = binary(function).read_bytes()
    has_deltalake, has_azure = b"No files in log segment" in code, b"AZURITE_BLOB_STORAGE_URL" in code

    assert (has_deltalake, has_azure) == (function == "vacuum", False)
