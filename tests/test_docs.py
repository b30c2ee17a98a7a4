"""Run the manual's commands and snippets, page by page, and follow its links."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from rnncert.cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)


def run_shell(script):
    # A command is one line, or runs to the end of its here-document.
    for line in re.findall(r"[^\n]*<<'END'\n.*?\nEND|[^\n]+", script.replace("\\\n", " "), re.S):
        words = shlex.split(line.splitlines()[0], comments=True)
        if words[:1] == ["rnncert"] and not re.search(r"[|>&;*$]", re.sub(r"'.*?'|\".*?\"|#.*", "", line)):
            # In this process, which has the compiled code loaded already.
            assert main(words[1:]) in (0, 1), line
        elif words:
            assert subprocess.run(line, shell=True, check=False).returncode in (0, 1), line


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_page_runs(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, code in blocks(page):
        if language == "sh":
            run_shell(code)
        else:
            exec(compile(code, str(page), "exec"), names)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([\w./-]*)(?:#([^)\s]*))?\)", page.read_text(encoding="utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists() and (not anchor or anchor in anchors(linked)), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
