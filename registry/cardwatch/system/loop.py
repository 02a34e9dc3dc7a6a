"""Running network work from synchronous code."""

import asyncio
import socket
import sys
from collections.abc import Coroutine
from functools import partial
from typing import Any, TypeVar

Result = TypeVar("Result")


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """uvloop complains if a handshake completes just as its request gives up, which the request has already said."""
    if context["message"] != "Fatal error on SSL protocol" or "handler is closed" not in str(context.get("exception")):
        loop.default_exception_handler(context)


def run(work: Coroutine[Any, Any, Result]) -> Result:
    """Run to the end on an event loop of its own. Call it from a thread that has no running loop."""
    if sys.platform == "win32":
        return asyncio.run(work)
    import uvloop

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        loop: Any = runner.get_loop()
        loop.set_exception_handler(_report)
        # Given no type, uvloop has a thread look up even an IP address, and it gives none before each connection.
        loop.getaddrinfo = partial(loop.getaddrinfo, type=socket.SOCK_STREAM)
        return runner.run(work)
