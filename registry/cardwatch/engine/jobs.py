"""Work that repeats for as long as the engine runs, whatever goes wrong in one round of it."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from cardwatch.errors import CardwatchError, Note
from cardwatch.system.log import LOG, emit

SelfPaced = Callable[[], Awaitable[Awaitable[None]]]
_RETRY_AFTER_A_FAULT = 1.0  # whatever the period: an hourly job must not report a fault for an hour
_REST_FOR_WORK = 10
_BEAT = 0.05
_EARLY = 0.005  # the loop's timers may fire a little before their time


def _rest(seconds: float) -> Awaitable[None]:
    """Until a common beat, since waking up is most of what an idle job costs."""
    return asyncio.sleep(seconds + _EARLY - (time.monotonic() + _EARLY) % _BEAT)


class Jobs:
    def __init__(self) -> None:
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self.faults: dict[str, Note] = {}  # by job: why its last round failed

    def start(self, name: str, period: float, step: Callable[[], Awaitable[object]]) -> None:
        async def paced() -> Awaitable[None]:
            await step()
            return _rest(period)

        self.start_self_paced(name, paced)

    def start_self_paced(self, name: str, step: SelfPaced) -> None:
        """The step returns what to wait for, and does not wait itself, so that a fault is over once it has worked."""
        self._tasks[name] = asyncio.create_task(self._repeat(name, step))

    def start_blocking(self, name: str, period: float, step: Callable[[], object]) -> None:
        """In a thread. A step that is costly on a large fleet runs less often, and so takes a tenth of a core."""

        def timed() -> float:
            began = time.thread_time()
            step()
            return time.thread_time() - began

        async def paced() -> Awaitable[None]:
            return _rest(max(period, _REST_FOR_WORK * await asyncio.to_thread(timed)))

        self.start_self_paced(name, paced)

    async def _repeat(self, name: str, step: SelfPaced) -> None:
        while True:
            try:
                pause = await step()
            except Exception as error:
                self._note(name, error)
                await asyncio.sleep(_RETRY_AFTER_A_FAULT)
            else:
                if (fault := self.faults.pop(name, None)) and fault not in self.faults.values():
                    emit("working-again", chore=name)
                await pause

    def _note(self, name: str, error: Exception) -> None:
        """A lasting fault is logged once, however many jobs and rounds it spoils."""
        fault = error.note if isinstance(error, CardwatchError) else Note(str(error) or type(error).__name__)
        if fault not in self.faults.values():
            if isinstance(error, CardwatchError):
                emit("fault", fault=True, chore=name, cause=fault.text)
            else:
                LOG.error("fault", exc_info=error, extra={"fields": {"chore": name}})
        self.faults[name] = fault

    async def stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
