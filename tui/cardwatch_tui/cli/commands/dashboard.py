"""What `cardwatch` does with no command."""

import sys
from typing import Annotated

import typer

from cardwatch import __version__
from cardwatch.errors import CardwatchError
from cardwatch.fields import split_host_port
from cardwatch.registry import Registry
from cardwatch_tui.cli.base import at_a_terminal, option
from cardwatch_tui.cli.output import say


def dashboard(
    context: typer.Context,
    read_only: Annotated[bool, option("Open the dashboard only to look; it changes nothing.", "--read-only")] = False,
    listen: Annotated[
        str, option("Where an engine that the dashboard starts serves our cards.", "--listen", metavar="HOST:PORT")
    ] = "",
    version: Annotated[bool, option("Print the version.", "--version")] = False,
) -> None:
    """Watch A2A Agent Cards and MCP tool lists, prove what breaks, and republish your own cards.

    With no command, open the dashboard. To look around first, try `cardwatch demo`.
    """
    if version:
        say(f"cardwatch {__version__}")
        raise typer.Exit
    if context.invoked_subcommand:
        if read_only or listen:
            given = "--read-only" if read_only else "--listen"
            raise CardwatchError(f"{given} before a command is an option of the dashboard; leave one of the two out")
        return
    if not (at_a_terminal() and sys.stdout.isatty()):
        raise CardwatchError(
            "the dashboard needs a terminal; in a script use `cardwatch list`, or see `cardwatch --help`"
        )

    from cardwatch_tui.app import CardwatchApp

    if listen:
        split_host_port(listen)
    with Registry(read_only=read_only) as registry:
        opened = CardwatchApp(registry, listen=listen)
        opened.run()
    raise typer.Exit(2 if opened.return_code else 0)
