"""The dashboard on a throwaway registry."""

import sys

import typer

from cardwatch.errors import CardwatchError
from cardwatch_tui.cli.base import SERVICE, app, at_a_terminal


@app.command(rich_help_panel=SERVICE)
def demo() -> None:
    """Open the dashboard on a dozen invented agents that run on this machine. Nothing is kept."""
    if not (at_a_terminal() and sys.stdout.isatty()):
        raise CardwatchError("the demo needs a terminal; run it without a pipe or redirection")

    from cardwatch_tui.demo.terminal import show_demo

    raise typer.Exit(show_demo())
