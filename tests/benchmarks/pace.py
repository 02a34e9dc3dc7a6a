"""The even pace at which the alternatives are asked, as the engine spreads its own polls."""

import asyncio
import time

_AT_ONCE = 8


async def paced(fetch, urls, seconds):
    turns, started = enumerate(urls), time.monotonic()

    async def work():
        for turn, url in turns:
            await asyncio.sleep(started + seconds * turn / len(urls) - time.monotonic())
            await fetch(url)

    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
