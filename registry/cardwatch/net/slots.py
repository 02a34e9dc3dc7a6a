"""Sharing out connections: few to any one origin, and never more in all than the process may open."""

import asyncio
import contextlib
import time

PER_ORIGIN = 6
_MOST_AT_ONCE = 2000
_MOST_KEPT = 1000
_FILES_FOR_OTHER_USES = 150


def _file_limit() -> int:
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 8192 if hard == resource.RLIM_INFINITY else min(hard, 8192)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        return wanted
    return 256


class Origin:
    """Entering waits for a turn, and says whether the connection may be kept open afterwards."""

    __slots__ = ("_active", "_slots", "_turns", "kept", "used_at")

    def __init__(self, slots: "Slots") -> None:
        self._slots = slots
        self._turns = asyncio.Semaphore(PER_ORIGIN)
        self._active = 0
        self.kept = 0
        self.used_at = time.monotonic()

    async def __aenter__(self) -> bool:
        # The origin's turn comes first, so that a queue behind one dead server holds no shared slot.
        await self._turns.acquire()
        try:
            await self._slots.shared.acquire()
        except asyncio.CancelledError:
            self._turns.release()
            raise
        self._active += 1
        self.used_at = time.monotonic()
        if self._active > self.kept and self._slots.keepable:
            self._slots.keepable -= 1
            self.kept += 1
        return self._active <= self.kept

    async def __aexit__(self, *_: object) -> None:
        self._active -= 1
        self._slots.shared.release()
        self._turns.release()


class Slots:
    def __init__(self, idle_after: float) -> None:
        budget = max(_file_limit() - _FILES_FOR_OTHER_USES, 20)
        self.keepable = min(budget // 3, _MOST_KEPT)
        self.shared = asyncio.Semaphore(min(budget - self.keepable, _MOST_AT_ONCE))
        self._origins: dict[str, Origin] = {}
        self._idle_after = idle_after
        self._tidied_at = time.monotonic()

    def __getitem__(self, origin: str) -> Origin:
        if origin not in self._origins:
            self._forget_idle()
            self._origins[origin] = Origin(self)
        return self._origins[origin]

    def _forget_idle(self) -> None:
        cutoff = time.monotonic() - self._idle_after
        if self._tidied_at < cutoff:
            self._tidied_at = time.monotonic()
            for name in [name for name, origin in self._origins.items() if origin.used_at < cutoff]:
                self.keepable += self._origins.pop(name).kept
