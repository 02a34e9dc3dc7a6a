"""The command line."""

import os
import sys

import typer

from cardwatch.errors import CardwatchError
from cardwatch_tui.cli.base import report_failure
from cardwatch_tui.cli.menu import app
from cardwatch_tui.cli.output import complain, say_lines
from cardwatch_tui.cli.startup import tune_process


def main() -> None:
    tune_process()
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
        sys.exit(report_failure(error))
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
