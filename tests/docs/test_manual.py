"""The manual is under test: its references are current, its commands exist, and its walk-through runs."""

import doctest
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from cardwatch.changes.rules import RULES
from tests.docs.reference import DOCS, PAGES, commands

MANUAL = [DOCS.with_name("README.md"), *sorted(DOCS.glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("name", PAGES)
def test_the_references_are_current(name):
    assert (DOCS / name).read_text() == PAGES[name](), "run `python -m tests.docs.reference`"


def test_every_rule_is_raised_somewhere():
    library = DOCS.with_name("registry")
    source = "".join(path.read_text() for path in library.rglob("*.py") if path.name != "rules.py")
    # Some ids are put together from a side or an area, as in f"{side}-mode-added".
    assert [rule for rule in RULES if f'"{rule}"' not in source and f'}}-{rule.partition("-")[2]}"' not in source] == []


def test_every_command_in_the_manual_parses():
    known = dict(commands())
    lines = [line for page in MANUAL for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    examples = [
        shlex.split(re.split(r" [|>&]", line)[0], comments=True) for line in lines if line.startswith("cardwatch")
    ]
    assert len(examples) > 30
    for words in examples:
        length = next(length for length in (3, 2, 1) if " ".join(words[:length]) in known)
        context = known[" ".join(words[:length])].make_context("cardwatch", words[length:])
        assert not context.args, words


def test_every_link_leads_somewhere():
    for page in MANUAL:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", each.lower()).strip().replace(" ", "-") for each in headings
                ], f"{page.name}: {anchor}"


def source_path(written):
    root = DOCS.parent
    return (
        root if written.startswith(("registry/", "tui/", "tests/", ".ci/")) else root / "registry/cardwatch"
    ) / written


def test_every_path_in_the_architecture_exists():
    paths = re.findall(r"`(?!\.\./|\.venv/)([\w./-]*(?:/[\w.-]*|\.py))`", (DOCS / "architecture.md").read_text())
    assert len(paths) > 40
    assert [path for path in paths if not source_path(path).exists()] == []


def test_every_name_in_the_architecture_is_defined_where_it_says():
    named = re.findall(r"`([\w.]+)`\s+in\s+`([\w/]+\.py)`", (DOCS / "architecture.md").read_text())
    assert len(named) > 10
    for dotted, path in named:
        for name in dotted.split("."):
            definition = rf"(def|class) {name}\b|^{name}\b.* = "
            assert re.search(definition, source_path(path).read_text(), re.MULTILINE), f"{dotted} in {path}"


def test_the_walk_through_runs_as_written(cardwatch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, engine = DOCS / "first-steps.md", cardwatch.engine()
    Path("card.json").write_text(blocks(page, "json")[0])
    steps = "".join(blocks(page, "console")).replace("http://127.0.0.1:8420", engine.url).split("$ ")[1:]
    assert len(steps) > 10
    for step in steps:
        command, _, expected = step.partition("\n")
        program, *arguments = shlex.split(command)
        if program == "cardwatch":
            result = cardwatch(*arguments, code=None)
            assert result.code < 2, result
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            assert doctest.OutputChecker().check_output(expected, result.out, flags), f"{command}\n{result.out}"
        else:
            subprocess.run([program, *arguments], check=True)
