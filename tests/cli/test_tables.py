"""Tables on a narrow terminal, and in a pipe."""

import sys

import pytest

from cardwatch_tui.cli.menu import JOURNEYS
from cardwatch_tui.cli.output import say_table

HEADERS = ("AGENT", "EMPTY", "AGE", "CHANGE")
CHANGE = "the endpoint moved from https://pay.harbour.test/a2a to https://pay.elsewhere.test/a2a without a word"


@pytest.fixture
def table(capsys, monkeypatch):
    def table(name, *, terminal=True, **options):
        monkeypatch.setenv("COLUMNS", "80")
        monkeypatch.setenv("NO_COLOR", "1")
        monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
        say_table(HEADERS, [(name, "", "3h", CHANGE)], **options)
        return capsys.readouterr().out.splitlines()

    return table


@pytest.mark.parametrize("length", [5, 36, 40, 48])
def test_a_terminal_gets_every_word_within_its_width(table, length):
    lines = table("a" * length, spare=["AGE"])
    assert max(map(len, lines)) <= 80
    assert " ".join(" ".join(lines).split()).endswith(CHANGE)
    assert lines[0].split() == (["AGENT", "AGE", "CHANGE"] if length < 40 else ["AGENT", "CHANGE"])


def test_a_clipped_row_takes_one_line(table):
    _, row = table("a" * 30, clip=True)
    assert (len(row), row[-1]) == (80, "…")


def test_a_pipe_gets_every_column_whole(table):
    header, row = table("a" * 48, terminal=False, clip=True, spare=["AGE"])
    assert tuple(header.split()) == HEADERS
    assert row.endswith(f"3h   {CHANGE}")


def test_help_gives_each_command_one_line_under_its_journey(cardwatch):
    sections = dict(part.split(":\n", 1) for part in cardwatch("--help").out.split("\n\n") if ":\n" in part)
    for journey, commands in JOURNEYS.items():
        assert [line.split()[0] for line in sections[journey].splitlines()] == list(commands)
