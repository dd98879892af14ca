"""Share a test's cases between the default tier and the extended one."""

from collections.abc import Collection

import pytest


def extended_except(cases: Collection[object], kept: Collection[object]) -> list[object]:
    """Parameters for `cases`, of which only those in `kept` run by default."""
    assert not (unknown := [case for case in kept if case not in cases]), f"no such cases: {unknown}"
    return [
        pytest.param(*(case if isinstance(case, tuple) else [case]), marks=[] if case in kept else pytest.mark.extended)
        for case in cases
    ]
