"""Host names to addresses."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

Resolve = Callable[[str], Awaitable[list[str]]]
"""Raises OSError for a name that has no address."""

# A pool of its own, so that a few dead name servers cannot hold up every other lookup.
_LOOKUPS = ThreadPoolExecutor(64, thread_name_prefix="lookup")


def _lookup(host: str) -> list[str]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except UnicodeError:
        raise socket.gaierror(socket.EAI_NONAME, "not a valid host name") from None
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


async def system_resolve(host: str) -> list[str]:
    return await asyncio.get_running_loop().run_in_executor(_LOOKUPS, _lookup, host)
