"""Origins that answer after 100 ms, of which every tenth hangs once told to. Prints the most connections to one."""

import asyncio
import contextlib
import json
import resource
import signal
import sys
from collections import Counter

from tests.benchmarks.fleet import FIRST_PORT, generated_card

open_now, most_open = Counter(), Counter()
hanging = asyncio.Event()


async def answer(reader, writer):
    origin = writer.get_extra_info("sockname")[1] - FIRST_PORT
    open_now[origin] += 1
    most_open[origin] = max(most_open[origin], open_now[origin])
    with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while request := (await reader.readuntil(b"\r\n\r\n")).lower():
            if hanging.is_set() and origin % 10 == 0:
                await reader.read()
                break
            await asyncio.sleep(0.1)
            status, body = (
                (304, b"") if b"if-none-match" in request else (200, json.dumps(generated_card(origin)).encode())
            )
            closing = b"connection: close\r\n" if b"connection: close" in request else b""
            writer.write(
                b'HTTP/1.1 %d X\r\netag: "1"\r\n%scontent-length: %d\r\n\r\n%s' % (status, closing, len(body), body)
            )
            if closing:
                break
    open_now[origin] -= 1
    writer.close()


async def main(origins):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 16_000), hard))
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGUSR1, hanging.set)
    loop.add_signal_handler(signal.SIGTERM, stopping.set)
    for origin in range(origins):
        await asyncio.start_server(answer, "127.0.0.1", FIRST_PORT + origin)
    await stopping.wait()
    print(max(most_open.values()), flush=True)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
