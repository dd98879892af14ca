"""Replace the fixtures with what a release's binaries write and print.

usage: PYTHONPATH=tests python -m released.capture BINARIES COMMIT

The fixtures are the promise: a test that fails is never a reason to capture them from a later build.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml

from released import calls, history, interface
from released.cloud import FIXTURES, empty_cloud, released_cloud
from support import cli
from support.net import isolate_from_clouds
from support.paths import ROOT
from support.stack_template import _Loader


def git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout


def save(name: str, value: object) -> None:
    (FIXTURES / f"{name}.json").write_text(json.dumps(value, indent=1) + "\n")


def capture_source(commit: str) -> None:
    """Copied, so that the tests need no Git history."""
    (FIXTURES / "events").mkdir(parents=True)
    for path in git("ls-tree", "--name-only", commit, "events/").decode().splitlines():
        (FIXTURES / path).write_bytes(git("show", f"{commit}:{path}"))
    template = yaml.load(git("show", f"{commit}:template.yaml"), _Loader)
    save("template", interface.template_interface(template))
    save("release", {"commit": git("rev-parse", commit).decode().strip()})


def capture_buckets(commit: str) -> None:
    with empty_cloud() as cloud, tempfile.TemporaryDirectory() as scratch:
        cloud.state.put("rules.toml", git("show", f"{commit}:rules.example.toml"))
        history.write_tables(cloud, Path(scratch))
        save("jobs", history.leave_jobs(cloud))
        for bucket in (cloud.data, cloud.state):
            bucket.download(FIXTURES / "buckets" / bucket.bucket)


def capture_interface() -> None:
    save("flags", {command: interface.flags(command) for command in interface.commands()})
    save("commands", {name: calls.run_command(name) for name in calls.COMMAND_LINES})
    save("functions", {name: calls.send_event(name, event) for name, event in calls.all_events().items()})
    with released_cloud() as cloud:
        assert interface.settings_in_force(cloud, "expired").keys() == interface.SETTINGS.keys()
        save("settings", {name: interface.setting_by_source(cloud, name) for name in interface.SETTINGS})
        save("status", cli.report("status", env=cloud.variables()))


def main() -> None:
    parser = argparse.ArgumentParser(description="Replace the fixtures with what a release's binaries write and print.")
    parser.add_argument("binaries", type=Path, help="a folder with dredger, count, compact, sweep and vacuum")
    parser.add_argument("commit", help="the commit that they were built from")
    arguments = parser.parse_args()
    isolate_from_clouds()
    os.environ["DREDGER_BIN_DIR"] = str(arguments.binaries)
    # Fail on a wrong argument before anything is deleted.
    cli.run("--version")
    git("rev-parse", "--verify", arguments.commit)
    shutil.rmtree(FIXTURES, ignore_errors=True)
    capture_source(arguments.commit)
    capture_buckets(arguments.commit)
    capture_interface()


if __name__ == "__main__":
    main()
