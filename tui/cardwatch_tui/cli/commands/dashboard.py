"""What `cardwatch` does with no command."""

from typing import Annotated

import typer

from cardwatch import __version__
from cardwatch_tui.cli.base import app, option
from cardwatch_tui.cli.output import say


@app.callback(invoke_without_command=True)
def dashboard(
    context: typer.Context, version: Annotated[bool, option("Print the version.", "--version")] = False
) -> None:
    """Watch A2A Agent Cards, prove what breaks, and republish your own. With no command, open the dashboard."""
    if version:
        say(f"cardwatch {__version__}")
        raise typer.Exit
