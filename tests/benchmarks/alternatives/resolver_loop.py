"""Fetches each URL in a file with the official SDK's resolver, 64 at once. A second argument leaves TLS as it is."""

import asyncio
import sys
from pathlib import Path

import httpx
from a2a.client import A2ACardResolver

from tests.benchmarks.alternatives.tls import fastest_context


async def main(urls):
    async def work():
        for url in urls:
            card = await A2ACardResolver(client, url.partition("/.well-known")[0]).get_agent_card()
            assert card.skills

    async with httpx.AsyncClient(timeout=60, verify=len(sys.argv) > 2 or fastest_context()) as client:
        await asyncio.gather(*(work() for _ in range(64)))


asyncio.run(main(iter(Path(sys.argv[1]).read_text().split())))
