"""Sharing out connections: few to any one origin, and never more in all than the process may open."""

import asyncio
import time
from collections.abc import Hashable

from cardwatch.system.open_files import files_for_fetching

PER_ORIGIN = 6
PATIENCE = 0.5
_MOST_AT_ONCE = 2000
_MOST_FOR_ONE = 64
_SOON = 1.0
_TRIES_AT_KEEPING = 2
_TRY_AGAIN_AFTER = 50


class _Lane:
    """The requests to one origin through one connection pool."""

    __slots__ = ("active", "kept", "kept_in_use", "lonely", "turns", "used_at", "width")

    def __init__(self) -> None:
        self.turns, self.width = asyncio.Semaphore(1), 1
        self.active = self.kept = self.kept_in_use = 0
        self.lonely = 0  # requests in a row that came after a pause, and found no connection left
        self.used_at = time.monotonic()

    @property
    def is_worth_keeping(self) -> bool:
        """Most servers close an idle connection long before the next poll, and it is cheaper to close it at once."""
        return max(self.lonely, 0) % _TRY_AGAIN_AFTER < _TRIES_AT_KEEPING


class Turn:
    """Entering waits for a turn, and says whether the connection may be kept open afterwards."""

    __slots__ = ("_holding", "_keep", "_lane", "_slots", "_timer")

    def __init__(self, slots: "Slots", lane: _Lane) -> None:
        self._slots, self._lane = slots, lane

    async def __aenter__(self) -> bool:
        slots, lane = self._slots, self._lane
        # Waiting for a kept connection is far cheaper than a handshake for one that is then thrown away.
        if lane.turns.locked() and lane.width < PER_ORIGIN and (not lane.kept or slots.may_keep(lane)):
            lane.width += 1
            lane.turns.release()
        # The origin's turn comes first, so that a queue behind one dead server holds no shared slot.
        await lane.turns.acquire()
        try:
            await slots.shared.acquire()
        except asyncio.CancelledError:
            lane.turns.release()
            raise
        lane.active += 1
        now = time.monotonic()
        lane.lonely = lane.lonely + 1 if now - lane.used_at > _SOON and lane.active == 1 else 0
        lane.used_at = now
        if not lane.is_worth_keeping:
            slots.keepable += lane.kept
            lane.kept = 0
        elif lane.kept_in_use == lane.kept < PER_ORIGIN and slots.may_keep(lane):
            slots.keepable -= 1
            lane.kept += 1
        self._holding, self._keep = True, lane.kept_in_use < lane.kept
        lane.kept_in_use += self._keep
        self._timer = asyncio.get_running_loop().call_later(PATIENCE, self._give_way)
        return self._keep

    def _give_way(self) -> None:
        """A few stalled agents must not hold up the others on their host, nor may one host take every slot."""
        if self._lane.active + PER_ORIGIN <= self._slots.most_for_one:
            self._holding = False
            self._lane.turns.release()

    async def __aexit__(self, *_: object) -> None:
        self._timer.cancel()
        self._lane.active -= 1
        self._lane.kept_in_use -= self._keep
        self._slots.shared.release()
        if self._holding:
            self._lane.turns.release()


class Slots:
    def __init__(self, idle_after: float) -> None:
        budget = files_for_fetching()
        self.keepable = budget // 3
        self._for_first_connections = self.keepable // 2
        at_once = min(budget - self.keepable, _MOST_AT_ONCE)
        self.shared = asyncio.Semaphore(at_once)
        self.most_for_one = min(at_once // 4, _MOST_FOR_ONE)
        self._lanes: dict[Hashable, _Lane] = {}
        self._idle_after = idle_after
        self._tidied_at = time.monotonic()

    def may_keep(self, lane: _Lane) -> bool:
        """The first busy origins must not take it all, and leave the rest a handshake for every poll."""
        return self.keepable > (self._for_first_connections if lane.kept else 0)

    def turn(self, key: Hashable) -> Turn:
        lane = self._lanes.get(key)
        if lane is None:
            self._forget_idle()
            lane = self._lanes[key] = _Lane()
        return Turn(self, lane)

    def reused(self, key: Hashable) -> None:
        """A kept connection was still there."""
        if lane := self._lanes.get(key):
            lane.lonely = -1

    def _forget_idle(self) -> None:
        cutoff = time.monotonic() - self._idle_after
        if self._tidied_at < cutoff:
            self._tidied_at = time.monotonic()
            for key in [key for key, lane in self._lanes.items() if lane.used_at < cutoff]:
                self.keepable += self._lanes.pop(key).kept
