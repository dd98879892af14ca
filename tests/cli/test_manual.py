"""The manual is short, speaks of the present, and leads nowhere that does not exist."""

import re

import pytest

from bench.results import Results, at_most
from support.paths import ROOT

MAX_BYTES = 110_000
USERS_PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

COMMIT_HASH = r"(?<![\w.-])(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{7,40}(?![\w-])"
MET_OR_MISSED = r"(?i)[:(|] *\**(?:met|missed)\** *[)|]"


def name_of(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return re.sub(r"^ *```.*?```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def links(page):
    """Each relative link's file, and its anchor if it has one."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def exists(target, anchor):
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def aws_commands(text):
    """Each use of the AWS CLI, in a block or inline, to the end of its line."""
    return re.findall(r"(?<![\w-])aws +[a-z-][^`\n]*", text.replace("\\\n", " "))


def test_the_users_pages_stay_short():
    assert sum(page.stat().st_size for page in USERS_PAGES) <= MAX_BYTES


def test_only_contributors_pages_are_outside_that_count():
    assert {page.parent for page in set(PAGES) - set(USERS_PAGES)} == {ROOT / "docs" / "development"}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_page_names_a_commit_or_marks_a_target(page):
    assert re.findall(COMMIT_HASH, page.read_text()) == []
    assert re.findall(MET_OR_MISSED, page.read_text()) == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_every_link_leads_somewhere(page):
    assert [link for link in links(page) if not exists(*link)] == []


def test_the_readme_leads_to_every_users_page():
    readme, *others = USERS_PAGES
    assert set(others) - {target for target, _ in links(readme)} == set()


def test_every_page_that_the_source_names_exists():
    sources = [ROOT / "template.yaml", ROOT / "rules.example.toml"]
    sources += [path for folder in ("shared", "cli", "functions") for path in (ROOT / folder).rglob("*.rs")]
    named = [
        (name_of(source), path, anchor)
        for source in sources
        for path, anchor in re.findall(r"(?<![\w/])(docs/[\w/-]+\.md)#?([\w-]*)", source.read_text())
    ]

    assert named
    assert [(source, path, anchor) for source, path, anchor in named if not exists(ROOT / path, anchor)] == []


def test_every_aws_command_for_the_emulator_names_its_endpoint():
    """Some releases of the AWS CLI ignore AWS_ENDPOINT_URL, and would send the command to AWS."""
    sections = [section for page in PAGES for section in re.split(r"^## ", page.read_text(), flags=re.MULTILINE)]
    emulated = [section for section in sections if re.search(r"MiniStack|AWS_ENDPOINT_URL|127\.0\.0\.1", section)]
    commands = [command for section in emulated for command in aws_commands(section)]

    assert commands
    assert [command for command in commands if "--endpoint-url http://127.0.0.1:" not in command] == []


def test_the_benchmark_fills_in_the_columns_that_a_page_has_without_their_targets(tmp_path):
    results = Results(tmp_path / "results.json")
    rows = [{"Table": "wide", "Time": "1 s", "Ratio": at_most(ratio, 1)} for ratio in (0.5, 2)]
    results.record("speed", [rows], repeats=3)
    page = "<!-- speed -->\n| Table | Ratio |\n| --- | --- |\n{}\n<!-- /speed -->\n"
    unmeasured = page.format("| old | 9 |").replace("speed", "scans")

    filled = results.fill(page.format("| old | 9 |") + unmeasured)

    assert filled == page.format("| wide | 0.50 |\n| wide | 2.00 |") + unmeasured
    with pytest.raises(ValueError, match="no saved table has the columns Table, Renamed"):
        results.fill(page.replace("Ratio", "Renamed"))
