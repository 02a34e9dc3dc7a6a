"""The command line."""

import os
import pkgutil
import sys
from importlib import import_module

import typer

from cardwatch.errors import CardwatchError, Refused
from cardwatch_tui.cli import commands
from cardwatch_tui.cli.base import app
from cardwatch_tui.cli.output import complain, say_lines

for _module in pkgutil.iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{_module.name}")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            sys.exit(app(prog_name="cardwatch", standalone_mode=False))
        finally:
            sys.stdout.flush()
    except typer.Abort:
        complain("stopped; nothing was changed")
        sys.exit(2)
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "cardwatch")
        if (message := error.format_message()).startswith("Usage:"):  # a group of commands, given none
            say_lines(message)
        else:
            complain(f"{message} (see `{command} --help`)")
        sys.exit(2)
    except CardwatchError as error:
        complain(str(error))
        sys.exit(1 if isinstance(error, Refused) else 2)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
