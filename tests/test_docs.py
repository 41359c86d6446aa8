"""The manual's code runs (follow_page.py says how), its links lead somewhere, its names exist."""

import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import graphrt as rt
from tools import public_api

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def follow(page, folder):
    return subprocess.run(
        [sys.executable, ROOT / "tests" / "follow_page.py", page],
        cwd=folder,
        env=os.environ
        | {"PYTHONPATH": os.pathsep.join([str(Path(rt.__file__).parents[1]), str(ROOT)])},
        capture_output=True,
        text=True,
        timeout=600,
    )


def prose(page):
    return re.sub(r"^```.*?^```|<!--.*?-->", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def links(page):
    """The file and the anchor of each link within the project."""
    found = re.findall(r"\]\(([^)\s:#]*)#?([^)\s:]*)\)", re.sub(r"`.*?`", "", prose(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search(r"^```python|^graph-", page.read_text(), re.MULTILINE)],
    ids=lambda page: page.name,
)
def test_the_code_runs(page, tmp_path):
    done = follow(page, tmp_path)
    assert done.returncode == 0, done.stderr[-4000:]


@pytest.mark.parametrize(
    "text",
    [
        "```python\nassert 1 == 2\n```\n",
        "<!-- not run: it needs a GPU -->\n```python\nnot Python\nat all\n```\n",
        "```sh\ngraph-dump model.pb --no-such-flag\n```\n",
        "```sh\ngraph-dump model.pb\n```\n\n```text\nwords that it does not print\n```\n",
    ],
)
def test_a_wrong_page_fails(text, tmp_path):
    (tmp_path / "page.md").write_text(text)
    stderr = follow("page.md", tmp_path).stderr
    assert "in follow" in stderr and re.search("AssertionError|SyntaxError", stderr)


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name} has no #{anchor}"


def test_the_readme_links_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links(PAGES[0])} == set()


@every_page
def test_the_names_are_public(page):
    """Each `rt.a.b` is promised, and so is each name that the code imports from a public module."""
    text = page.read_text()
    names = re.findall(r"(?<![\w./])rt\.(\w+(?:\.\w+)?)(?![\w*])", text)
    for module, imported in re.findall(r"^from graphrt\.(\w+) import ([\w, ]+)$", text, re.M):
        if f"rt.{module}" in public_api.public_modules():
            names += [f"{module}.{name}" for name in imported.split(", ")]
    for name in names:
        first, _, second = name.partition(".")
        assert first in (*rt.__all__, *public_api.UNSTARRED), f"rt.{name}"
        if second and type(getattr(rt, first)) is type(rt) and first != "ops":
            assert second in importlib.import_module(f"graphrt.{first}").__all__, f"rt.{name}"


def test_the_table_of_c_calls_leads_to_promised_names():
    rows = re.findall(r"^\| `.*? \| (.*) \|$", (ROOT / "docs/c-api.md").read_text(), re.MULTILINE)
    promised = {ending for name in public_api.listed() for ending in endings(name)}
    assert len(rows) > 100
    for row in rows:
        names = re.findall(r"`(.*?)`", row)
        assert names or row.startswith("None") or "](" in row, row
        assert set(names) <= promised, row


def endings(name):
    """rt.eager.Op.type is also eager.Op.type and Op.type."""
    parts = name.split(".")
    return [".".join(parts[start:]) for start in range(len(parts) - 1)]


def test_every_error_class_has_its_entry():
    rows = re.findall(
        r"^\| `(\w+)` \| (\d+) \|", (ROOT / "docs/errors.md").read_text(), re.MULTILINE
    )
    codes = {
        name: getattr(rt.errors, name).error_code for name in rt.errors.__all__ if name != "Error"
    }
    assert {name: int(code) for name, code in rows} == codes
