"""A conditional GET of each URL in a JSON map of URLs to ETags, 64 at once. It stores nothing."""

import asyncio
import json
import sys
from pathlib import Path

import aiohttp

from tests.benchmarks.alternatives.tls import fastest_context


async def main(etags):
    async def work():
        for url, etag in etags:
            async with session.get(url, headers={"If-None-Match": etag}) as response:
                assert response.status == 304

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, ssl=fastest_context())) as session:
        await asyncio.gather(*(work() for _ in range(64)))


asyncio.run(main(iter(json.loads(Path(sys.argv[1]).read_bytes()).items())))
