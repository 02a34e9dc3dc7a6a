"""Which due polls may start, so that slow peers and hanging hosts never take the room that the others need."""

import time
from collections import Counter, deque
from typing import NamedTuple

from cardwatch.store.polls import Target
from cardwatch.system.open_files import files_for_fetching

SLOW_AFTER = 2.0
STARTED_TOGETHER = 40  # a larger burst would hold up the loop, which also serves our own cards
BETWEEN_STARTS = 0.003
_MOST_PROMPT = 10_000
_MOST_PROMPT_FOR_AN_ORIGIN = 512
_MOST_SLOW = 1000
_MOST_SLOW_FOR_AN_ORIGIN = 48  # fewer than the connections to one origin, so that its prompt peers find one
_STALLED_OF_A_HANGING_ORIGIN = 6


def origin_key(target: Target) -> str:
    return "/".join((target.url or target.address).split("/", 3)[:3])


class _Queue(NamedTuple):
    origin: str
    slow: bool  # the last poll of these peers was slow


class Admission:
    """Peers wait by origin, as ids alone, and apart from the rest if their last poll was slow."""

    def __init__(self) -> None:
        self._most_slow = min(files_for_fetching() // 3, _MOST_SLOW)
        self._waiting: dict[_Queue, deque[int]] = {}
        self._slow: set[int] = set()
        self.running: dict[int, tuple[_Queue, float]] = {}

    def add(self, target: Target) -> None:
        self._waiting.setdefault(_Queue(origin_key(target), target.id in self._slow), deque()).append(target.id)

    def admit(self, at_most: int = _MOST_PROMPT) -> list[int]:
        """The peers to poll now. Call `finished` for each."""
        now = time.monotonic()
        admitted: list[int] = []
        running = Counter(queue for queue, _ in self.running.values())
        slow = sum(count for queue, count in running.items() if queue.slow)
        room = {True: self._most_slow - slow, False: _MOST_PROMPT - (len(self.running) - slow)}
        hanging = self._hanging(now)
        for queue in [queue for queue in self._waiting if queue not in hanging]:
            most = _MOST_SLOW_FOR_AN_ORIGIN if queue.slow else _MOST_PROMPT_FOR_AN_ORIGIN
            count = min(most - running[queue], room[queue.slow], len(self._waiting[queue]), at_most - len(admitted))
            if count > 0:
                ids = self._waiting.pop(queue)
                for id_ in [ids.popleft() for _ in range(count)]:
                    self.running[id_] = queue, now
                    admitted.append(id_)
                room[queue.slow] -= count
                if ids:  # to the back, so that origins take turns
                    self._waiting[queue] = ids
            if len(admitted) == at_most:
                break
        return admitted

    def _hanging(self, now: float) -> set[_Queue]:
        """Origins whose prompt peers have begun to hang, once there are so many that connections could run out."""
        stalled = Counter(
            queue for queue, began in self.running.values() if not queue.slow and now - began > SLOW_AFTER
        )
        if stalled.total() < self._most_slow:
            return set()
        return {queue for queue, count in stalled.items() if count >= _STALLED_OF_A_HANGING_ORIGIN}

    def finished(self, id_: int) -> None:
        _, began = self.running.pop(id_)
        if time.monotonic() - began > SLOW_AFTER:
            self._slow.add(id_)
        else:
            self._slow.discard(id_)
