"""Host names to addresses, and domains to the agents that they announce."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING

from cardwatch.net.routes import written_ip

if TYPE_CHECKING:
    from cardwatch.net.dns_records import Answers
    from cardwatch.net.nameserver import NameServer

Resolve = Callable[[str], Awaitable[list[str]]]
"""Raises OSError for a name that has no address."""

# Pools of their own, so that neither a few dead name servers nor a large import can hold up every other lookup.
_LOOKUPS = ThreadPoolExecutor(64, thread_name_prefix="lookup")
_DISCOVERIES = ThreadPoolExecutor(32, thread_name_prefix="discovery")


def _system_lookup(host: str) -> list[str]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except UnicodeError:
        raise socket.gaierror(socket.EAI_NONAME, "not a valid host name") from None
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


class Resolver:
    """Asks the name server at HOST[:PORT] if one is given, and otherwise as this machine does."""

    def __init__(self, nameserver: str = "") -> None:
        self._nameserver = nameserver
        self._lookup = self._server.addresses if nameserver else _system_lookup

    @cached_property
    def _server(self) -> "NameServer":
        from cardwatch.net.nameserver import NameServer

        return NameServer(self._nameserver)

    async def addresses(self, host: str) -> list[str]:
        if ip := written_ip(host):
            return [ip, "::1"] if host.rstrip(".").endswith("localhost") else [ip]
        return await asyncio.get_running_loop().run_in_executor(_LOOKUPS, self._lookup, host)

    async def agents_of(self, domain: str) -> "Answers":
        from cardwatch.net.dns_records import ask_about

        return await asyncio.get_running_loop().run_in_executor(_DISCOVERIES, ask_about, self._server, domain)
