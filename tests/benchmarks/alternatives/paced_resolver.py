"""Prints the CPU seconds that the official SDK's resolver takes for each URL in a file, over a given time."""

import asyncio
import sys
import time
from pathlib import Path

import httpx
from a2a.client import A2ACardResolver

from tests.benchmarks.alternatives.tls import fastest_context
from tests.benchmarks.pace import paced


async def main(urls, seconds):
    async def fetch(url):
        assert (await A2ACardResolver(client, url.partition("/.well-known")[0]).get_agent_card()).skills

    async with httpx.AsyncClient(timeout=60, verify=fastest_context()) as client:
        await fetch(urls[-1])
        started = time.process_time()
        await paced(fetch, urls, seconds)
        print((time.process_time() - started) / len(urls))


asyncio.run(main(Path(sys.argv[1]).read_text().split(), float(sys.argv[2])))
