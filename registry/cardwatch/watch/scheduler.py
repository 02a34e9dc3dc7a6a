"""Polling each peer when it is due. The schedule lives in the database, so other processes' changes count at once."""

import asyncio
import time

from cardwatch.errors import CardwatchError
from cardwatch.store import Store
from cardwatch.store.polls import Target
from cardwatch.watch.admission import BETWEEN_STARTS, STARTED_TOGETHER, Admission
from cardwatch.watch.committer import Committer, Receipt
from cardwatch.watch.pacing import JITTER
from cardwatch.watch.poller import Poller
from cardwatch.watch.results import PollResult

_LEAST_PER_SECOND = 500
_CATCH_UP = 2.0
_ROWS_READ_A_SECOND = 100_000
_RETRY_AFTER_A_FAULT = 5.0
_LONGEST_DISPATCH = 0.5


class Scheduler:
    """Call `dispatch` every tick, and `review_pace` and `raise_fault` now and then."""

    def __init__(self, store: Store, poller: Poller, committer: Committer) -> None:
        self._store, self._poller, self._committer = store, poller, committer
        self._admission = Admission()
        self._taken: set[int] = set()  # until committed, or the peer would be due again
        self._tasks: set[asyncio.Task[None]] = set()
        self._per_second = float(_LEAST_PER_SECOND)
        self._ahead = 0.0  # the time in which enough peers fall due to be started together
        self._read_at = time.monotonic()
        self._fault, self._fault_ends = "", 0.0
        self.polls = self.failures = 0
        self.lateness = 0.0

    async def review_pace(self) -> None:
        """After a sleep or a restart every peer is due at once; they are caught up at a bounded pace."""
        await asyncio.to_thread(self._store.polls.undo_clock_jump, self._store.now())
        steady = await asyncio.to_thread(self._store.polls.polls_per_second)
        self._per_second = max(_LEAST_PER_SECOND, steady * _CATCH_UP)
        self._ahead = min(STARTED_TOGETHER / max(steady, 1), 1)
        self._poller.sources.resources.forget_unused()

    async def dispatch(self) -> None:
        if self._committer.behind:
            return
        self._take_due()
        deadline = time.monotonic() + _LONGEST_DISPATCH
        while not self._committer.behind and (admitted := self._admission.admit(STARTED_TOGETHER)):
            self._start(admitted)
            if len(admitted) < STARTED_TOGETHER or time.monotonic() > deadline:
                break
            await asyncio.sleep(BETWEEN_STARTS)

    def _take_due(self) -> None:
        elapsed = time.monotonic() - self._read_at
        if elapsed < len(self._taken) / _ROWS_READ_A_SECOND:  # each reading passes over the peers already taken
            return
        self._read_at, now = time.monotonic(), self._store.now()
        room = int(self._per_second * min(elapsed, 1)) + 1
        due = self._store.polls.due(now, len(self._taken) + room, self._ahead)
        self.lateness = next((max(now - at, 0) for id_, at in due if id_ not in self._admission.running), 0.0)
        fresh = [(id_, at) for id_, at in due if id_ not in self._taken][:room]
        if ripe := sum(at <= now for _, at in fresh):
            for target in self._store.polls.targets([id_ for id_, _ in fresh[: max(ripe, STARTED_TOGETHER)]]):
                self._taken.add(target.id)
                self._admission.add(target)

    def _start(self, ids: list[int]) -> None:
        """Peers are read again, since one may have been edited, paused or removed while it waited."""
        unstarted = set(ids)
        try:
            for target in self._store.polls.due_targets(ids, self._store.now()):
                unstarted.remove(target.id)
                task = asyncio.create_task(self._poll(target))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)
        finally:
            for id_ in unstarted:
                self._admission.finished(id_)
                self._taken.remove(id_)

    async def _poll(self, target: Target) -> None:
        links_since = time.monotonic() - target.interval * (1 - 2 * JITTER)
        try:
            result = await self._poller.poll(target, links_since, commit_early=self._committer.commit)
        except Exception as error:
            self._put_off(target, str(error) or type(error).__name__, target.interval)
        else:
            if result.fault:
                self._put_off(target, result.fault, min(target.interval, _RETRY_AFTER_A_FAULT))
            else:
                self._committer.submit(result, self._committed)
        finally:
            self._admission.finished(target.id)

    def _committed(self, result: PollResult, receipt: Receipt) -> None:
        if receipt.fault:
            self._put_off(result.target, receipt.fault, result.target.interval)
        else:
            self.polls += 1
            self.failures += result.failed
            self._taken.remove(result.target.id)

    def _put_off(self, target: Target, fault: str, seconds: float) -> None:
        """A fault of our own left the peer due. It stays taken for a while, so that we do not spin."""
        asyncio.get_running_loop().call_later(seconds, self._taken.remove, target.id)
        if time.monotonic() > self._fault_ends:
            self._fault = fault
        self._fault_ends = max(self._fault_ends, time.monotonic() + seconds + _RETRY_AFTER_A_FAULT)

    async def raise_fault(self) -> None:
        """Raises for as long as faults of our own spoil polls."""
        if time.monotonic() < self._fault_ends:
            raise CardwatchError(self._fault)

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._poller.sources.close()
