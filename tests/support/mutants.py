"""Shows that the simulation can fail, by removing one safety check at a time from a copy of the source."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from support.paths import ROOT, TARGET

SOURCES = ["Cargo.toml", "Cargo.lock", "cli", "functions", "shared"]
MUTANTS = {
    "conflict check": ("formats/delta/commit.rs", "self.touched.contains(&input.identity(&self.table))", "false"),
    "txnId check": ("formats/delta/commit.rs", 'info.text("txnId") == txn_id', "false"),
    "retention check": ("vacuum/retention.rs", "versions: now - period,", "versions: now,"),
}


def failing_seeds(copy: Path, file: str, check: str, replacement: str) -> int:
    path = copy / "shared/src" / file
    original = path.read_text()
    if original.count(check) != 1:
        raise SystemExit(f"{file} no longer has exactly one `{check}`; update {__file__}")
    path.write_text(original.replace(check, replacement))
    env = {"DREDGER_SEEDS": "100", **os.environ, "CARGO_TARGET_DIR": str(TARGET)}
    command = ["cargo", "test", "--workspace", "--locked", "--lib", "simulation::nothing_is_lost"]
    result = subprocess.run(command, cwd=copy, env=env, capture_output=True, text=True)
    path.write_text(original)
    summary = re.search(r"\d+ seeds, (\d+) failed", result.stdout)
    if summary is None and result.returncode != 0:
        raise SystemExit(result.stdout + result.stderr)
    return int(summary[1]) if summary else 0


def all_are_caught() -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch)
        for name in SOURCES:
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, copy / name)
        try:
            failures = {name: failing_seeds(copy, *mutant) for name, mutant in MUTANTS.items()}
        finally:
            # Cargo judges by dates, and would take the last mutant for a build of the real source.
            subprocess.run(["cargo", "clean", "--package", "dredger-core"], cwd=ROOT, check=True)
    for name, count in failures.items():
        print(f"without the {name}, {count} seeds fail")
    return all(failures.values())
