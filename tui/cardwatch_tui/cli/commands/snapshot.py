"""Printing a card or a tool list, to keep in git."""

import json
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from cardwatch.errors import CardwatchError
from cardwatch.fields import Access, parse_header
from cardwatch.times import parse_duration
from cardwatch_tui.cli.base import Ca, Headers, argument, group, open_registry, option
from cardwatch_tui.cli.output import say_document


class _KeepsDashes(TyperCommand):
    """The parser drops `--`, but only what follows it may ever be run."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["command"] = args[args.index("--") + 1 :] if "--" in args else []
        return super().parse_args(ctx, args)


@contextmanager
def _stopping_as_by_ctrl_c() -> Iterator[None]:
    """So that a cancelled job or a closed terminal also stops the server."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


snapshot = group()


@snapshot.command("snapshot", cls=_KeepsDashes)
def take_snapshot(
    context: typer.Context,
    words: Annotated[
        list[str], argument("ADDRESS | -- COMMAND...", "An agent or MCP endpoint, or a local MCP server.")
    ],
    ca: Ca = None,
    header: Headers = None,
    timeout: Annotated[
        str, option("How long to wait (default 10s a reply, or 60s for a command).", "--timeout", metavar="DURATION")
    ] = "",
) -> None:
    """Print a card or an MCP tool list to keep in git. Its form is stable."""
    command, time_limit = context.meta["command"], parse_duration(timeout) if timeout else 0
    if len(words) != (len(command) or 1):
        raise CardwatchError("give one address, or a command after --, as in `cardwatch snapshot -- python server.py`")
    if command and (ca or header):
        raise CardwatchError("--header and --ca are for an address; a command gets this shell's environment")
    with open_registry() as registry:
        if command:
            with _stopping_as_by_ctrl_c():
                body = registry.snapshots.of_command(command, time_limit)
        else:
            access = Access(headers=tuple(map(parse_header, header or ())), ca=ca or "", timeout=time_limit)
            body = registry.snapshots.of_address(words[0], access)
    say_document(body, json.loads(body))
