"""Write a release's folder of fixtures, with what its binaries store and print.

usage: PYTHONPATH=tests python -m released.capture BINARIES COMMIT

Add the release to `RELEASES` first. Only the latest can be captured, since the scenes use all that it can do.
The fixtures are the promise: a test that fails is never a reason to capture them from a later build.
"""

import argparse
import json
import lzma
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml

from released import calls, estate_scenes, interface, scenes
from released.cloud import FIXTURES, LATEST, empty_cloud, released_cloud
from support import cli
from support.net import isolate_from_clouds
from support.paths import ROOT
from support.stack_template import _Loader

FOLDER = FIXTURES / LATEST


def git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout


def save_bytes(name: str, contents: bytes) -> None:
    (FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
    (FOLDER / name).write_bytes(contents)


def save(name: str, value: object) -> None:
    save_bytes(f"{name}.json", json.dumps(value, indent=1).encode() + b"\n")


def capture_source() -> None:
    """Copied, so that the tests need no Git history."""
    for path in git("ls-tree", "--name-only", LATEST, "events/").decode().splitlines():
        save_bytes(f"interface/{path}", git("show", f"{LATEST}:{path}"))
    template = yaml.load(git("show", f"{LATEST}:template.yaml"), _Loader)
    save("interface/template", interface.template_interface(template))
    save("release", {"commit": git("rev-parse", LATEST).decode().strip()})


def capture_stored(scratch: Path) -> None:
    with empty_cloud() as cloud:
        cloud.state.put("rules.toml", git("show", f"{LATEST}:rules.example.toml"))
        scenes.write_tables(cloud, scratch / "tables")
        jobs = scenes.leave_jobs(cloud)
        save("jobs", jobs | estate_scenes.play(cloud, scratch / "estate"))
        save("glue", cloud.glue.tables)
        for bucket in (cloud.data, cloud.second, cloud.state):
            bucket.download(FOLDER / "buckets" / bucket.bucket)
    with released_cloud() as cloud:
        save("status", cli.report("status", env=cloud.variables()))
        save("history", cli.report("history", "--since", "2020-01-01", env=cloud.variables()))
        cloud.describe_the_estate()
        save("estate-status", cli.report("status", env=cloud.variables()))
        estate_scenes.watch(cloud, FOLDER / "watch")
    for name, contents in estate_scenes.large_outputs(scratch / "large").items():
        save_bytes(f"large/{name}.xz", lzma.compress(contents))


def capture_interface() -> None:
    save("interface/flags", {command: interface.flags(command) for command in interface.commands()})
    save("interface/commands", {name: calls.run_command(name) for name in calls.COMMAND_LINES})
    save("interface/functions", {name: calls.send_event(name, event) for name, event in calls.all_events().items()})
    with released_cloud() as cloud:
        assert interface.settings_in_force(cloud, "expired").keys() == interface.SETTINGS.keys()
        save("interface/settings", interface.settings_by_source(cloud))


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a release's folder of fixtures.")
    parser.add_argument("binaries", type=Path, help="a folder with dredger, count, compact, sweep and vacuum")
    parser.add_argument("commit", choices=[LATEST], help="the commit that they were built from")
    arguments = parser.parse_args()
    isolate_from_clouds()
    os.environ["DREDGER_BIN_DIR"] = str(arguments.binaries)
    # Fail on a wrong argument before anything is deleted.
    cli.run("--version")
    git("rev-parse", "--verify", LATEST)
    shutil.rmtree(FOLDER, ignore_errors=True)
    capture_source()
    with tempfile.TemporaryDirectory() as scratch:
        capture_stored(Path(scratch))
    capture_interface()


if __name__ == "__main__":
    main()
