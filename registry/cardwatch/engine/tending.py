"""What the engine does for one owned card: follow its file, keep its timers, probe its health and read it back."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from watchfiles import awatch

from cardwatch.changes.proofs import Prover
from cardwatch.engine.chores import Chores
from cardwatch.net.fetch import Fetcher
from cardwatch.publish.drafts import follow_source
from cardwatch.publish.health import HealthWatch, probe
from cardwatch.publish.publisher import Publisher, source_digest
from cardwatch.publish.readback import LIVE, look, record_read_back
from cardwatch.publish.state import OwnedState, Publishing
from cardwatch.publish.timers import run_card_timers

_TIMERS_EVERY = 0.5
_REREAD_EVERY = 5.0
_RETRY_EVERY = 3.0
_LOOK_AGAIN_WHILE_WAITING = 2.0


class _Tender:
    def __init__(
        self,
        name: str,
        state: OwnedState,
        publisher: Publisher,
        prover: Prover,
        fetcher: Fetcher,
        engine: Callable[[], str],
    ) -> None:
        self._name, self._publisher, self._prover, self._fetcher, self._engine = (
            name,
            publisher,
            prover,
            fetcher,
            engine,
        )
        self.state = state
        self.publishing: Publishing = state.publishing
        self._health = HealthWatch(publisher, name)
        self._followed: tuple[object, ...] = ()
        self._counted_at = self._looked_at = 0.0
        self._looked_for: tuple[str, str] = ("", "")
        self._file_changed = asyncio.Event()
        self._stopping = asyncio.Event()
        self.chores = chores = Chores()
        chores.start(f"{name}: watching the file", _REREAD_EVERY, self._watch_folder)
        chores.start(f"{name}: reading the file", 0, self._follow_source)
        chores.start_blocking(
            f"{name}: timers", _TIMERS_EVERY, lambda: run_card_timers(publisher, name, self.state, time.time())
        )
        chores.start_blocking(f"{name}: web root", _RETRY_EVERY, lambda: publisher.write_targets(name))
        chores.start(f"{name}: read-back", _TIMERS_EVERY, self._read_back)
        if self.publishing.health_url:
            chores.start(f"{name}: health", self.publishing.health_every, self._probe)

    async def _watch_folder(self) -> None:
        """A rename-save or a symlink swap never names the file itself, so any event in its folder counts."""
        source = Path(self.publishing.source)
        folders = {source.parent, source.resolve().parent}
        with contextlib.suppress(OSError):  # a missing folder is covered by the slow reread
            async for _ in awatch(
                *folders, watch_filter=None, recursive=False, debounce=200, stop_event=self._stopping
            ):
                self._file_changed.set()

    async def _follow_source(self) -> None:
        self._file_changed.clear()
        current = await asyncio.to_thread(source_digest, self.state), self.state.contracts[-1], bool(self.state.keys)
        if current != self._followed:
            await asyncio.to_thread(follow_source, self._publisher, self._prover, self._name)
            self._followed = current
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._file_changed.wait(), _REREAD_EVERY)

    def update(self, state: OwnedState) -> None:
        if state.contracts != self.state.contracts:
            self._file_changed.set()
        self.state = state

    async def _read_back(self) -> None:
        now, wanted = time.monotonic(), (self.state.recent_digests[-1], self._engine())
        counts = now - self._counted_at >= self._publisher.config.interval
        impatient = (
            self.state.live != LIVE and not self.state.misses and now - self._looked_at >= _LOOK_AGAIN_WHILE_WAITING
        )
        if wanted != self._looked_for:
            self._counted_at, counts = now, False
        elif not counts and not impatient:
            return
        self._looked_for, self._looked_at = wanted, now
        self._counted_at = now if counts else self._counted_at
        sighting = await look(self._fetcher, self.publishing.url) if self.publishing.url else None
        await asyncio.to_thread(record_read_back, self._publisher, self._name, *wanted, sighting, counts=counts)

    async def _probe(self) -> None:
        problem = await probe(self._fetcher, self.publishing.health_url)
        await asyncio.to_thread(lambda: self._health.observe(self._publisher.load(self._name)[1], problem))

    async def stop(self) -> None:
        self._stopping.set()
        await self.chores.stop()


class Tending:
    """Keeps one tender for each owned card, as cards come, change and go."""

    def __init__(self, publisher: Publisher, prover: Prover, fetcher: Fetcher, engine: Callable[[], str]) -> None:
        self._publisher = publisher
        self._start = partial(_Tender, publisher=publisher, prover=prover, fetcher=fetcher, engine=engine)
        self._tenders: dict[str, _Tender] = {}

    async def refresh(self) -> None:
        states = {name: OwnedState.from_json(stored) for name, stored in self._publisher.store.owned.states().items()}
        for name, tender in list(self._tenders.items()):
            if name not in states or states[name].publishing != tender.publishing:
                await self._tenders.pop(name).stop()
        for name, state in states.items():
            if name in self._tenders:
                self._tenders[name].update(state)
            else:
                self._tenders[name] = self._start(name, state)

    @property
    def faults(self) -> list[str]:
        return [fault for tender in self._tenders.values() for fault in tender.chores.faults.values()]

    async def stop(self) -> None:
        await asyncio.gather(*(tender.stop() for tender in self._tenders.values()))
