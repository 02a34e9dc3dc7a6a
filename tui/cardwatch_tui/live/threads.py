"""Threads for blocking calls. They are daemons, so that a slow fetch never holds up quitting."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")
_Queue = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]
_SECONDS_TO_FINISH = 3.0


def _serve(queue: _Queue) -> None:
    for future, work in iter(queue.get, None):
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)


class Threads:
    def __init__(self) -> None:
        self._lanes: dict[str, _Queue] = {}
        self._threads: list[threading.Thread] = []

    def _start(self) -> _Queue:
        queue: _Queue = SimpleQueue()
        thread = threading.Thread(target=_serve, args=(queue,), daemon=True)
        thread.start()
        self._threads = [*(each for each in self._threads if each.is_alive()), thread]
        return queue

    async def run(self, work: Callable[[], Result], lane: str = "") -> Result:
        """Work in one lane takes turns, and is skipped if cancelled while it waits. Other work gets its own thread."""
        future: Future[Result] = Future()
        queue = self._lanes.get(lane) or self._start()
        queue.put((future, work))
        if lane:
            self._lanes[lane] = queue
        else:
            queue.put(None)
        return await asyncio.wrap_future(future)

    def close(self) -> None:
        for queue in self._lanes.values():
            queue.put(None)
        deadline = time.monotonic() + _SECONDS_TO_FINISH
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
