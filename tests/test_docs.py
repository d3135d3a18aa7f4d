"""The manual's Python examples run, its commands exist, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
import typer.main

from calibrant.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CALIBRANT_CACHE", str(tmp_path / "cache"))
    names = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), names)


@pages_with("sh")
def test_commands_parse(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if line.startswith("calibrant "):
            command, words = typer.main.get_command(app), shlex.split(line, comments=True)[1:]
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            command.make_context("calibrant", words)


def test_links_lead_to_a_file_and_a_heading():
    for page in PAGES:
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
                slugs = [
                    re.sub(r"[^\w -]", "", name).lower().replace(" ", "-") for name in headings
                ]
                assert anchor in slugs, f"{page.name} links to {target}#{anchor}"
