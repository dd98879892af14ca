"""What a build shows of its flags, settings and template. The capture and the tests both look through these."""

import re

from released.cloud import TABLES, Cloud
from support import cli
from support.cli import Json

# For each setting, a value that is not its default.
SETTINGS = {
    "enabled": "false",
    "target-size": "64MiB",
    "small-size": "1MiB",
    "min-files": "7",
    "max-files": "70",
    "max-concurrent": "2",
    "cooldown": "2m",
    "cold-after": "3h",
    "peak-hours": "8-18",
    "compression": "snappy",
    "sort": "id",
    "zorder": "id",
    "vorder": "true",
    "verify": "true",
    "retain": "30d",
    "allow-short-retention": "true",
    "log-upkeep": "false",
    "writers": "conditional",
}


def commands() -> list[str]:
    text = cli.run("--help").stdout
    names = re.findall(r"^  ([a-z-]+)  ", text, re.MULTILINE)
    return [name for name in names if name != "help"]


def flags(command: str) -> dict[str, Json]:
    """From the help: each flag's placeholder, such as `SIZE`, and its default."""
    text = cli.run(command, "--help").stdout
    entries = re.split(r"^ {2,6}(?:-\w, )?(?=--)", text, flags=re.MULTILINE)[1:]
    found = {}
    for entry in entries:
        start = re.match(r"(--[a-z-]+)(?:(?: |\[=)<([^>]+)>)?", entry)
        assert start, entry
        # A default of several words is a description, which may be reworded.
        default = re.search(r"\[default:\s+([^\s\]]+)\]", entry)
        found[start[1]] = {"value": start[2], "default": default[1] if default else None}
    return found


def variable_of(setting: str) -> str:
    return "DREDGER_" + setting.upper().replace("-", "_")


def settings_in_force(cloud: Cloud, table: str, *arguments: object, env: cli.Env = None) -> Json:
    """Each setting's value and source."""
    variables = {**cloud.s3.variables(), **(env or {})}
    report = cli.report("doctor", f"{TABLES}/{table}", *arguments, env=variables)
    return dict(report["settings"])


def setting_by_source(cloud: Cloud, name: str) -> Json:
    """What is in force when the setting is left alone, given as a flag, and given as a variable."""
    value = SETTINGS[name]
    return {
        "default": settings_in_force(cloud, "expired")[name],
        "flag": settings_in_force(cloud, "expired", f"--{name}={value}")[name],
        "variable": settings_in_force(cloud, "expired", env={variable_of(name): value})[name],
    }


def template_interface(template: Json) -> Json:
    parameters = {}
    for name, parameter in template["Parameters"].items():
        parameters[name] = {key: value for key, value in parameter.items() if not key.endswith("Description")}
    outputs = {name: output.get("Condition") for name, output in template["Outputs"].items()}
    return {"parameters": parameters, "output_conditions": outputs}
