"""What a build shows of its flags, settings and template. The capture and the tests both look through these."""

import re
import tempfile
from pathlib import Path

from released.cloud import TABLES, Cloud
from support import cli, tables
from support.cli import Json

# For each setting, a value that is not its default.
SETTINGS = {
    "enabled": "false",
    "target-size": "64MiB",
    "small-size": "1MiB",
    "min-files": "7",
    "max-files": "70",
    "max-deleted": "10%",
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
    "lock-table": "locks",
    "lock-region": "eu-west-1",
    "lock-scheme": "s3a",
    "cross-check": "false",
}


def commands() -> list[str]:
    def under(*words: str) -> list[str]:
        names = re.findall(r"^  ([a-z][a-z-]+)  ", cli.run(*words, "--help").stdout, re.MULTILINE)
        return [" ".join([*words, name]) for name in names if name != "help"]

    return under() + under("rules")


def flags(command: str) -> dict[str, Json]:
    """From the help: each flag's placeholder, such as `SIZE`, and its default."""
    text = cli.run(*command.split(), "--help").stdout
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


def property_of(setting: str) -> str:
    return "dredger." + re.sub(r"-(.)", lambda letter: letter[1].upper(), setting)


def settings_by_source(cloud: Cloud) -> Json:
    """What is in force when the settings are left alone, and when they are given in each way."""
    found = {"default": settings_in_force(cloud, "expired")}
    # These two exclude each other.
    for name, other in [("sort", "zorder"), ("zorder", "sort")]:
        given = {setting: value for setting, value in SETTINGS.items() if setting != other}
        with tempfile.TemporaryDirectory() as scratch:
            rules = Path(scratch, "rules.toml")
            rules.write_text('[[rule]]\npath = "**"\n' + "".join(f'{key} = "{it}"\n' for key, it in given.items()))
            properties = {property_of(key): value for key, value in given.items()}
            cloud.table(name).upload(tables.create(Path(scratch, name), tables.EVENTS, properties=properties))
            as_flags = [f"--{key}={value}" for key, value in given.items()]
            variables = {variable_of(key): value for key, value in given.items()}
            found[f"flags with {name}"] = settings_in_force(cloud, "expired", *as_flags)
            found[f"rule with {name}"] = settings_in_force(cloud, "expired", "--rules", rules)
            found[f"properties with {name}"] = settings_in_force(cloud, name)
            found[f"variables with {name}"] = settings_in_force(cloud, "expired", env=variables)
    return {way: {name: "{value}, {source}".format(**it) for name, it in each.items()} for way, each in found.items()}


def template_interface(template: Json) -> Json:
    parameters = {}
    for name, parameter in template["Parameters"].items():
        parameters[name] = {key: value for key, value in parameter.items() if not key.endswith("Description")}
    outputs = {name: output.get("Condition") for name, output in template["Outputs"].items()}
    return {"parameters": parameters, "output_conditions": outputs}
