"""Serving an owned card, and how soon a publish is served."""

import asyncio
import sys
import time

import httpx
import uvloop

from cardwatch import Registry
from cardwatch.publish.state import Degrade, Publishing
from tests.benchmarks.fleet import generated_card
from tests.benchmarks.measure import ALTERNATIVES, engine, percentile, report, serving
from tests.support.cards import save
from tests.support.servers import CARD, free_port

CONNECTIONS = 32
SECONDS = 5


class _Client(asyncio.Protocol):
    """Asks again as soon as a whole reply is in. Every reply has the size of the first."""

    def __init__(self, request, size):
        self.request, self.size, self.received = request, size, 0

    def connection_made(self, transport):
        self.transport = transport
        transport.write(self.request)

    def data_received(self, data):
        self.received += len(data)
        if self.received % self.size == 0:
            self.transport.write(self.request)


async def _requests_per_second(port, path, etag):
    condition = f"if-none-match: {etag}\r\n" if etag else ""
    request = f"GET {path} HTTP/1.1\r\nhost: 127.0.0.1\r\n{condition}\r\n".encode()
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(request)
    await asyncio.sleep(0.3)
    reply = await reader.read(1 << 20)
    assert reply.startswith(b"HTTP/1.1 304" if etag else b"HTTP/1.1 200")
    connect = asyncio.get_running_loop().create_connection
    clients = [(await connect(lambda: _Client(request, len(reply)), "127.0.0.1", port))[1] for _ in range(CONNECTIONS)]
    await asyncio.sleep(SECONDS)
    return sum(client.received for client in clients) / len(reply) / SECONDS


def _rates(port, path):
    etag = httpx.get(f"http://127.0.0.1:{port}{path}").headers["etag"]
    return [uvloop.run(_requests_per_second(port, path, tag)) for tag in ("", etag)]


def _seconds_until_served(registry, client, url, number):
    started = time.perf_counter()
    registry.owned.degrade([registry.owned.preview_degrade("desk", Degrade(reason=f"drill {number}."))])
    while f"drill {number}." not in client.get(url).text:
        time.sleep(0.002)
    return time.perf_counter() - started


def run(folder):
    file, home, port = save(folder / "card.json", generated_card(1)), folder / "home", free_port()
    with serving(sys.executable, ALTERNATIVES / "sdk_card_server.py", file, port, port=port):
        theirs = _rates(port, CARD)
    with Registry(home) as registry:
        registry.owned.own("desk", Publishing(str(file)), new_key=True)
        with engine(home, port := free_port()), httpx.Client() as client:
            ours = _rates(port, f"/desk{CARD}")
            delays = [
                _seconds_until_served(registry, client, f"http://127.0.0.1:{port}/desk{CARD}", n) for n in range(40)
            ]
    for status, we, they in zip((200, 304), ours, theirs, strict=True):
        report(f"serving a card, {status}", f"{we:,.0f}/s", f"{we / they:.1f}x the a2a-sdk route ({they:,.0f}/s)")
    report(
        "from a signed publish until it is served, median",
        percentile(delays, 0.5),
        f"worst of 40: {max(delays) * 1000:.0f} ms",
    )
