"""The commands and links in the manual."""

import re

import pytest

from support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def aws_commands(text):
    """Each use of the AWS CLI, in a block or inline, to the end of its line."""
    return re.findall(r"(?<![\w-])aws +[a-z-][^`\n]*", text.replace("\\\n", " "))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_aws_command_for_the_emulator_names_its_endpoint():
    """Some releases of the AWS CLI ignore AWS_ENDPOINT_URL, and would send the command to AWS."""
    sections = [section for page in PAGES for section in re.split(r"^## ", page.read_text(), flags=re.MULTILINE)]
    emulated = [section for section in sections if re.search(r"MiniStack|AWS_ENDPOINT_URL|127\.0\.0\.1", section)]
    commands = [command for section in emulated for command in aws_commands(section)]

    assert commands
    assert [command for command in commands if "--endpoint-url http://127.0.0.1:" not in command] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
