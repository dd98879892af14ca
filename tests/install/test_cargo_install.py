"""`cargo install` gives a `dredger` that works without the checkout.

These are debug builds in the workspace's own target folder, so that its compiled dependencies are used again.
"""

import json
import shutil
import subprocess
import tarfile
import tomllib

import pytest

from support.cli import environment
from support.paths import ROOT, TARGET

pytestmark = pytest.mark.timeout(1800)

MANIFEST = tomllib.loads((ROOT / "Cargo.toml").read_text())
VERSION = MANIFEST["workspace"]["package"]["version"]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=environment(), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def install_and_try(folder, source, *arguments):
    run("cargo", "install", "--debug", "--locked", "--target-dir", TARGET, "--root", folder, *arguments, cwd=folder)
    shutil.rmtree(source)

    assert [path.name for path in (folder / "bin").iterdir()] == ["dredger"]
    assert run(folder / "bin" / "dredger", "--version", cwd=folder).split() == ["dredger", VERSION]
    demo = json.loads(run(folder / "bin" / "dredger", "demo", "--json", cwd=folder))
    assert demo["files_after"] < demo["files_before"]
    assert demo["rows_read"] == demo["rows_written"] > 0


def config_flags(key, value):
    if not isinstance(value, dict):
        return ["--config", f"{key}={json.dumps(value)}"]
    return [flag for name, inner in value.items() for flag in config_flags(f'{key}."{name}"', inner)]


def test_from_a_git_url(tmp_path):
    # A repository of the working tree, so that the test is of these files and not of the last commit.
    repository = tmp_path / "dredger"
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "--all"], [*author, "commit", "--no-verify", "--message", "Everything"]):
        run("git", *step, cwd=repository)

    install_and_try(tmp_path, repository, "--git", repository.as_uri(), "dredger")


def test_from_packaged_crates(tmp_path):
    unpacked = tmp_path / "crates"
    flags = ["--locked", "--no-verify", "--allow-dirty", "--target-dir", tmp_path]
    packages = json.loads(run("cargo", "metadata", "--no-deps", "--format-version=1", cwd=ROOT))["packages"]
    names = [package["name"] for package in packages if package["publish"] != []]
    run("cargo", "package", *(f"--package={name}" for name in names), *flags, cwd=ROOT)
    for crate in (tmp_path / "package").glob("*.crate"):
        with tarfile.open(crate) as archive:
            archive.extractall(unpacked, filter="data")
    # A package dates its files long ago, so Cargo would take an earlier run's build for theirs.
    for path in unpacked.rglob("*"):
        path.touch()

    # Our crates come from their packages and never from a registry. A package leaves out the workspace's profile.
    paths = {name: {"path": str(unpacked / f"{name}-{VERSION}")} for name in set(names) - {"dredger", "dredger-core"}}
    core = config_flags("patch.crates-io", paths)
    profile = config_flags("profile.dev", MANIFEST["profile"]["dev"])
    install_and_try(tmp_path, unpacked, "--offline", "--path", unpacked / f"dredger-{VERSION}", *core, *profile)
