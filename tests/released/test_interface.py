"""A program written against the release keeps working."""

import pytest

from released import calls, interface
from released.cloud import TABLES, fixture
from released.fields import fields, lost_fields
from support import cli
from support.stack_template import load_template

FLAGS = fixture("flags")
COMMANDS = fixture("commands")
FUNCTIONS = fixture("functions")
SETTINGS = fixture("settings")
TEMPLATE = fixture("template")

# The release's default, `any`, could undo another writer's commit.
FLAGS_WITH_NEW_DEFAULTS = {"--writers": "detect"}

# By placeholder, for the flags that are no setting.
VALUES = {
    "COLUMN=VALUE": "day=1",
    "CURSOR": "part-",
    "DURATION": "5m",
    "FILE": "rules.toml",
    "FOLDER": "state",
    "MODE": "observe",
    "NAME": "lake",
    "SIZE": "1GiB",
}


def spellings(flag, placeholder):
    if placeholder is None:
        return [[flag]]
    if placeholder == "BOOL":
        return [[flag], [f"{flag}=false"]]
    value = interface.SETTINGS.get(flag.removeprefix("--")) or VALUES[placeholder]
    return [[flag, value]]


@pytest.mark.parametrize("command", FLAGS)
def test_every_flag_is_accepted(command):
    for flag, released in FLAGS[command].items():
        for words in spellings(flag, released["value"]):
            # Flags are read in order, so --help ends the run only once those before it are accepted.
            cli.run(command, *words, "--help")
    cli.run(command, "--unknown", "--help", status=2)


@pytest.mark.parametrize("command", FLAGS)
def test_every_flag_keeps_its_default(command):
    current = interface.flags(command)
    for flag, released in FLAGS[command].items():
        if released["default"] is not None:
            assert current[flag]["default"] == FLAGS_WITH_NEW_DEFAULTS.get(flag, released["default"]), flag


@pytest.mark.parametrize("name", SETTINGS)
def test_a_setting_keeps_its_default_its_flag_and_its_variable(cloud, name):
    current = interface.setting_by_source(cloud, name)
    for source, released in SETTINGS[name].items():
        if source == "default":
            released = {**released, "value": FLAGS_WITH_NEW_DEFAULTS.get(f"--{name}", released["value"])}
        assert current[source].items() >= released.items(), source


def test_the_stack_is_named_by_default_variable_or_flag(cloud):
    named = {**cloud.variables(), "DREDGER_STACK": "from-variable"}
    cli.run("status", env=cloud.variables())
    cli.run("status", env=named)
    cli.run("status", "--stack", "from-flag", env=named)
    assert cloud.stack_names == ["dredger", "from-variable", "from-flag"]


@pytest.mark.parametrize(
    ("mode", "compacted", "vacuumed"),
    [
        ("observe", "dry-run", "dry-run"),
        ("compact", "committed", "dry-run"),
        ("compact-and-vacuum", "committed", "done"),
    ],
)
def test_the_functions_read_their_mode(cloud, mode, compacted, vacuumed):
    with cloud.function("compact", DREDGER_MODE=mode) as compact:
        assert compact.invoke({"table": f"{TABLES}/events"})["outcome"] == compacted
    with cloud.function("vacuum", DREDGER_MODE=mode) as vacuum:
        assert vacuum.invoke({"table": f"{TABLES}/expired"})["outcome"] == vacuumed


@pytest.mark.parametrize(("variable", "stack"), [("lake", "lake"), ("", "dredger")])
def test_the_functions_name_their_stack_in_metrics(cloud, variable, stack):
    with cloud.function("vacuum", DREDGER_STACK=variable) as vacuum:
        vacuum.invoke({"table": f"{TABLES}/expired"})
        assert {line["Stack"] for line in vacuum.log() if "_aws" in line} == {stack}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_keeps_its_exit_code_and_its_fields(name):
    released = COMMANDS[name]
    current = calls.run_command(name)
    assert current["exit"] == released["exit"]
    assert current["outcome"] == released["outcome"]
    assert set(current["finding_codes"]) >= set(released["finding_codes"])
    assert lost_fields(released["fields"], current["fields"]) == []


def test_every_command_is_called():
    called = {calls.COMMAND_LINES[name].split()[0] for name in COMMANDS}
    assert called >= FLAGS.keys()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_event_gets_the_same_reply(name):
    released = dict(FUNCTIONS[name])
    current = calls.send_event(name, calls.all_events()[name])
    released_fields = released.pop("fields")
    current_fields = current.pop("fields")
    assert current == released
    assert lost_fields(released_fields, current_fields) == []


def test_a_field_is_lost_if_it_is_gone_or_has_another_type():
    released = fields({"files": [{"size": 1, "name": "a"}], "rows": 1})
    current = fields({"files": [{"size": "1"}], "rows": 2, "new": True})
    assert lost_fields(released, current) == [".files[].name: string", ".files[].size: integer"]


@pytest.fixture(scope="module")
def template():
    return interface.template_interface(load_template())


@pytest.mark.parametrize("name", TEMPLATE["parameters"])
def test_a_template_parameter_takes_what_it_took(template, name):
    released = TEMPLATE["parameters"][name]
    current = template["parameters"][name]
    assert current["Type"] == released["Type"]
    # The function's size changes what a job costs, not what it does, and `sam deploy` keeps a stack's own value.
    if name != "CompactMemoryMB":
        assert current.get("Default") == released.get("Default")
    # A limit may be lifted, and a list may grow. Whether another pattern is wider cannot be told.
    for limit in current.keys() - {"Type", "Default"}:
        assert limit in released
        if limit == "AllowedValues":
            assert set(current[limit]) >= set(released[limit])
        elif limit.startswith("Min"):
            assert current[limit] <= released[limit]
        elif limit.startswith("Max"):
            assert current[limit] >= released[limit]
        elif name == "DataBucket" and limit == "AllowedPattern":
            # No stack ever worked on a directory bucket, so refusing one takes nothing away.
            assert current[limit].removeprefix("(?!.*--x-s3$)") == released[limit]
        elif name == "DefaultTargetSize" and limit == "AllowedPattern":
            assert current[limit].removesuffix("|auto") == released[limit]
        elif name == "DefaultWriters" and limit == "AllowedPattern":
            assert current[limit].removesuffix("|detect|(?-i:dynamodb)") == released[limit]
        else:
            assert current[limit] == released[limit]


def test_a_new_template_parameter_has_a_default(template):
    for name in template["parameters"].keys() - TEMPLATE["parameters"].keys():
        assert "Default" in template["parameters"][name], name


def test_every_template_output_is_there(template):
    for name, released_condition in TEMPLATE["output_conditions"].items():
        assert template["output_conditions"][name] in (None, released_condition), name
