"""The dashboard on a throwaway registry."""

import sys

import typer

from cardwatch.errors import CardwatchError
from cardwatch_tui.cli.base import at_a_terminal


def demo() -> None:
    """Try the dashboard on a dozen invented agents. They run on this machine, and nothing is kept."""
    if not (at_a_terminal() and sys.stdout.isatty()):
        raise CardwatchError("the demo needs a terminal; run it without a pipe or redirection")

    from cardwatch_tui.demo.terminal import show_demo

    raise typer.Exit(show_demo())
