"""The command line."""

import atexit
import gc
import os
import sys
import warnings

import typer

from cardwatch.documents import raise_file_limit
from cardwatch.errors import CardwatchError
from cardwatch_tui.cli.base import report_failure
from cardwatch_tui.cli.menu import app
from cardwatch_tui.cli.output import complain, say_lines


def _spare_httpx_its_command_line() -> None:
    """Importing httpx also imports click, rich and pygments for its own command, and no public setting stops that."""
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


def _tune_this_process() -> None:
    _spare_httpx_its_command_line()
    atexit.register(gc.freeze)  # or the interpreter would walk every object once more as it exits
    raise_file_limit()
    # Sweeps hold thousands of parsed cards, which the default thresholds would have scanned over and over.
    gc.set_threshold(50_000, 20, 20)
    # joserfc warns at each use of this name, which is the one that the A2A SDKs sign with.
    warnings.filterwarnings("ignore", message="EdDSA is deprecated")


def main() -> None:
    _tune_this_process()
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
