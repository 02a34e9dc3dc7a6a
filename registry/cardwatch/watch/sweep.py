"""Polling many peers once, now."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from math import inf

from cardwatch.changes.policy import Policy
from cardwatch.errors import CardwatchError
from cardwatch.net.slots import PER_ORIGIN
from cardwatch.store import Store
from cardwatch.store.polls import Target
from cardwatch.text import plural
from cardwatch.watch.admission import BETWEEN_STARTS, SLOW_AFTER, STARTED_TOGETHER, origin_key
from cardwatch.watch.committer import TICK, Committer, Receipt
from cardwatch.watch.outages import review_incident
from cardwatch.watch.poller import Poller
from cardwatch.watch.results import PollResult

Progress = Callable[[int, int], None]
_AT_ONCE = 500
_MOST_ADDED_FOR_AN_ORIGIN = 64
_MOST_AT_ONCE = 2000


@dataclass(slots=True)
class _Origin:
    waiting: deque[Target] = field(default_factory=deque)
    moved_at: float = inf  # until its turn has come


class _Sweep:
    def __init__(self, poller: Poller, committer: Committer, targets: Sequence[Target]) -> None:
        self._poller, self._committer = poller, committer
        self._origins: dict[str, _Origin] = defaultdict(_Origin)
        for target in targets:
            self._origins[origin_key(target)].waiting.append(target)
        self._began, self._total, self._done = time.monotonic(), len(targets), 0
        self._workers: list[asyncio.Task[None]] = []
        self._all_polled, self._unpolled = asyncio.Event(), len(targets)
        self._flushing = asyncio.Lock()
        self._held_back_at = 0.0  # when a worker last waited for the disk, which is no peer's doing
        self.again: list[int] = []
        self.faults: list[str] = []

    def _committed(self, result: PollResult, receipt: Receipt) -> None:
        self._done += 1
        if receipt.dropped or receipt.fault:
            self.again.append(result.target.id)
        if receipt.fault:
            self.faults.append(receipt.fault)

    async def _work(self, origin: _Origin) -> None:
        while origin.waiting:
            origin.moved_at = time.monotonic()
            result = await self._poller.poll(origin.waiting.popleft(), self._began, commit_early=self._committer.commit)
            if result.fault:
                self._committed(result, Receipt(fault=result.fault))
            else:
                self._committer.submit(result, self._committed)
            self._unpolled -= 1
            if not self._unpolled:
                self._all_polled.set()
            if self._committer.behind:
                async with self._flushing:
                    if self._committer.behind:
                        await self._committer.flush()
                    self._held_back_at = time.monotonic()

    def _add_workers(self, origin: _Origin, most: int) -> None:
        self._workers += [asyncio.create_task(self._work(origin)) for _ in range(min(most, len(origin.waiting)))]

    def _check_workers(self) -> None:
        """Raise what stopped one, and add more where slow peers hold up the rest of their origin."""
        for worker in self._workers:
            if worker.done():
                worker.result()
        self._workers = [worker for worker in self._workers if not worker.done()]
        stalled_before = time.monotonic() - SLOW_AFTER
        for origin in self._origins.values():
            if origin.waiting and max(origin.moved_at, self._held_back_at) < stalled_before:
                self._add_workers(origin, min(_MOST_ADDED_FOR_AN_ORIGIN, _MOST_AT_ONCE - len(self._workers)))

    async def _begin(self) -> None:
        """A few at a time. Thousands of handshakes that shared the processor would all run out of time together."""
        # A handshake costs more than many polls, so with origins aplenty each gets one connection.
        each = max(1, min(PER_ORIGIN, _AT_ONCE // max(len(self._origins), 1)))
        unstarted = deque(self._origins.values())
        recent: list[tuple[float, asyncio.Task[None]]] = []
        while unstarted:
            now = time.monotonic()
            recent = [(began, task) for began, task in recent if now < began + SLOW_AFTER and not task.done()]
            for _ in range(min(STARTED_TOGETHER, _AT_ONCE - len(recent), len(unstarted))):
                origin = unstarted.popleft()
                origin.moved_at = now
                self._add_workers(origin, each)
                recent.append((now, self._workers[-1]))
            await asyncio.sleep(BETWEEN_STARTS)

    async def run(self, progress: Progress) -> None:
        self._workers.append(asyncio.create_task(self._begin()))
        all_polled = asyncio.create_task(self._all_polled.wait())
        try:
            while self._done < self._total:
                await asyncio.wait([all_polled], timeout=TICK)
                async with self._flushing:
                    await self._committer.flush()
                progress(self._done, self._total)
                self._check_workers()
        finally:
            for task in (all_polled, *self._workers):
                task.cancel()
            await asyncio.gather(all_polled, *self._workers, return_exceptions=True)


async def sweep(
    store: Store, poller: Poller, policy: Policy, targets: Sequence[Target], progress: Progress | None = None
) -> None:
    async with poller.sources:
        with closing(Committer(store, policy)) as committer:
            last = _Sweep(poller, committer, targets)
            await last.run(progress or (lambda *_: None))
            if last.again:  # a fault of ours may have passed, or another process got there first with an older reply
                last = _Sweep(poller, committer, store.polls.targets(last.again))
                await last.run(lambda *_: None)
    review_incident(store)
    if last.faults:
        raise CardwatchError(f"{plural(len(last.faults), 'peer')} could not be polled: {last.faults[0]}")
