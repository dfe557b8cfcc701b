"""Every example that a reader can copy runs, and every docstring shows what really comes out."""

import doctest
import importlib
import pkgutil
import re
import shlex
from pathlib import Path

import pytest

import oddsmith
from oddsmith.cli import main

ROOT = Path(__file__).parents[2]
ALARM_STATUS = 3


def find_blocks(page, language):
    """A page's code blocks, each padded with blank lines so that a traceback shows the page's line number."""
    text = page.read_text(encoding="utf-8")
    blocks = re.finditer(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in blocks]


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if find_blocks(page, "python")
]
TUTORIALS = sorted(ROOT.glob("docs/guide/tutorial-*.md"))
MODULES_WITH_EXAMPLES = [
    module.name
    for module in pkgutil.walk_packages(oddsmith.__path__, "oddsmith.")
    if ">>>" in Path(module.module_finder.find_spec(module.name).origin).read_text(encoding="utf-8")
]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_examples_are_found():
    assert TUTORIALS
    assert set(TUTORIALS) < set(PAGES)
    assert MODULES_WITH_EXAMPLES


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_python_blocks_of_a_page_run_in_order(page):
    namespace = {"__name__": "__main__"}
    for block in find_blocks(page, "python"):
        exec(compile(block, page, "exec"), namespace)


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
def test_the_commands_of_a_tutorial_run_on_its_files(page):
    namespace = {}
    for block in find_blocks(page, "python"):
        if "write_csv" in block or "to_csv" in block:
            exec(block, namespace)
    (commands,) = find_blocks(page, "sh")
    for command in commands.replace("\\\n", "").strip().splitlines():
        program, *arguments = shlex.split(command)
        assert program == "oddsmith"
        assert main(arguments) == (ALARM_STATUS if arguments[0] == "monitor" else 0), command


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_docstring_examples(name):
    results = doctest.testmod(importlib.import_module(name))
    assert results.attempted
    assert not results.failed
