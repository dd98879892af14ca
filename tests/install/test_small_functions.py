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
