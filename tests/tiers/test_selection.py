"""The tiers of `tests/run` leave no test out, and none runs a test that belongs to another."""

import functools
import subprocess
import sys

import pytest

from support.paths import ROOT
from support.tiers import QUICK_FILES, TIERS, pytest_selection

SUITES = sorted({path.parent.name for path in ROOT.glob("tests/*/test_*.py")})


@functools.cache
def collected(*arguments):
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return {line for line in done.stdout.splitlines() if line.startswith("tests/")}


def selected(tier):
    """In one process for the suites whose options are the same, since most of the time goes on imports."""
    paths_by_options = {}
    for suite in (suite for suite in TIERS[tier] if suite in SUITES):
        words = pytest_selection(tier, suite)
        options = tuple(word for word in words if not word.startswith("tests/"))
        paths_by_options.setdefault(options, []).extend(word for word in words if word not in options)
    return set().union(*(collected(*paths, *options) for options, paths in paths_by_options.items()))


def test_every_test_is_in_the_default_tier_or_the_extended_one():
    everything = collected(*map(str, sorted(ROOT.glob("tests/*/test_*.py"))), "-m", "")

    assert selected("default") | selected("extended") == everything
    assert selected("default") & selected("extended") == set()


def test_each_suite_of_the_extended_tier_has_a_test_in_it():
    """Or pytest would fail it."""
    assert {test.split("/")[1] for test in selected("extended")} == set(TIERS["extended"]) & set(SUITES)


def test_the_quick_tier_is_part_of_the_default_one():
    assert selected("quick") < selected("default")
    assert set(QUICK_FILES) == set(TIERS["quick"]) & set(SUITES)


@pytest.mark.parametrize("arguments", [["typo"], ["mutants"], ["quick", "spark"], ["extended", "lint"]], ids=" ".join)
def test_a_suite_that_is_not_in_the_tier_gets_the_usage(arguments):
    done = subprocess.run([sys.executable, ROOT / "tests" / "run", *arguments], capture_output=True, text=True)

    assert done.returncode == 2 and "usage:" in done.stderr
