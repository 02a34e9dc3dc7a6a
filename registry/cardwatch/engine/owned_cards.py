"""When the engine follows the sources of owned cards, keeps their timers, probes their health and reads them back.

Each job sleeps until it is due or something changes, and one watcher serves every file, so an idle card costs nothing.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from watchfiles import awatch

from cardwatch.engine.jobs import Jobs
from cardwatch.errors import Note
from cardwatch.net.fetch import Fetcher
from cardwatch.proofs.interface import Prover
from cardwatch.publish.enforcement import Tally, load_tallies
from cardwatch.publish.health import HealthWatch, probe
from cardwatch.publish.publisher import Publisher
from cardwatch.publish.readback import LIVE
from cardwatch.publish.sources import source_digest
from cardwatch.publish.state import OwnedState
from cardwatch.publish.timers import next_timer
from cardwatch.publish.upkeep import Upkeep
from cardwatch.system.threads import in_daemon_thread

_REREAD_EVERY = 5.0  # for file systems that send no events
_RETRY_EVERY = 2.0
_FIRST_LOOK_AGAIN = 1.0
_VERIFY_AGAIN, _VERIFY_RARELY = 0.6, 30.0
_LONGEST_SLEEP = 60.0  # the wall clock may jump, as after a suspend


async def _wait_for(wake: asyncio.Event, seconds: float | None) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await wake.wait()


class _CardJobs:
    """The jobs of one card. A job clears its event before it looks, so that no change slips between two rounds."""

    def __init__(self, name: str, state: OwnedState, publisher: Publisher, upkeep: Upkeep, fetcher: Fetcher) -> None:
        self._name, self._config, self._upkeep, self._fetcher = name, publisher.config, upkeep, fetcher
        self.state, self._engine, self._source = state, "", ""
        self._now = publisher.store.now
        self._health = HealthWatch(publisher, name)
        self._draft_is_stale, self._state_changed, self._published = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._next_count, self._look_again_after = 0.0, _FIRST_LOOK_AGAIN
        self._published.set()
        self._tally, self._unverified, self._verify_after = Tally(), asyncio.Event(), _VERIFY_AGAIN
        self.jobs = jobs = Jobs()
        jobs.start_self_paced(f"{name}: reading the source", self._follow_source)
        jobs.start_self_paced(f"{name}: timers", self._keep_timers)
        jobs.start_self_paced(f"{name}: read-back", self._read_back)
        jobs.start_self_paced(f"{name}: verifying replicas", self._verify_replicas)
        if state.publishing.health_url:
            jobs.start(f"{name}: health", state.publishing.health_every, self._probe)

    def update(self, state: OwnedState, engine: str) -> None:
        was, self.state = self.state, state
        # An agent is read once an interval, or replicas that take turns would be read without pause.
        if (was.contracts, was.keys) != (state.contracts, state.keys) and not state.publishing.app:
            self._draft_is_stale.set()
        if (was.recent_digests, was.unwritten, self._engine) != (state.recent_digests, state.unwritten, engine):
            self._published.set()
        if was != state:
            self._state_changed.set()
        self._engine = engine

    def saw_replicas(self, tally: Tally) -> None:
        if tally.replicas != self._tally.replicas:
            self._verify_after = _VERIFY_AGAIN
        self._tally = tally
        if tally.unverified:
            self._unverified.set()

    async def _verify_replicas(self) -> Awaitable[None]:
        """Ever less often while it gains nothing, so that false claims cannot make us flood the agent."""
        self._unverified.clear()
        if not self._tally.unverified:
            return _wait_for(self._unverified, None)
        await self._upkeep.verify_replicas(self._name, self._tally)
        wait, self._verify_after = self._verify_after, min(2 * self._verify_after, _VERIFY_RARELY)
        return asyncio.sleep(wait)

    def saw_source(self, digest: str) -> None:
        if digest != self._source:
            self._source = digest
            self._draft_is_stale.set()

    async def _follow_source(self) -> Awaitable[None]:
        self._draft_is_stale.clear()
        if not self.state.publishing.app:
            self._source = await in_daemon_thread(lambda: source_digest(self.state.publishing.source))
        may_change = await self._upkeep.follow_source(self._name)
        return _wait_for(self._draft_is_stale, self._config.interval if may_change else None)

    async def _keep_timers(self) -> Awaitable[None]:
        self._state_changed.clear()
        wait = next_timer(self.state, self._config.key_rotation) - self._now()
        behind = self.state.unwritten or self.state.unsigned
        if wait <= 0 or behind:
            await self._upkeep.keep_timers(self._name)
        longest = _RETRY_EVERY if behind else _LONGEST_SLEEP
        return _wait_for(self._state_changed, min(wait, longest) if wait > 0 else _RETRY_EVERY)

    async def _read_back(self) -> Awaitable[None]:
        """Looks after each publish, ever less often until the card is live, and once an interval for good."""
        interval, now = self._config.interval, time.monotonic()
        if self._published.is_set():
            self._published.clear()
            self._next_count, self._look_again_after = now + interval, _FIRST_LOOK_AGAIN
        if counts := now >= self._next_count:
            self._next_count = now + interval
        found = await self._upkeep.read_back(self._name, self._engine, counts=counts)
        wait = self._next_count - time.monotonic()
        if self.state.public_url and found.state != LIVE and self._look_again_after < wait:
            wait, self._look_again_after = self._look_again_after, 2 * self._look_again_after
        return _wait_for(self._published, wait)

    async def _probe(self) -> None:
        problem = await probe(self._fetcher, self.state.publishing.health_url)
        await asyncio.to_thread(self._health.observe, problem)


def _folders(sources: Iterable[str]) -> set[tuple[str, int]]:
    """Where a save or a swapped link shows. With inodes, since a folder that was replaced needs a new watch."""
    folders = set()
    for source in map(Path, sources):
        for path in (source, Path(os.path.realpath(source)), *filter(os.path.islink, source.parents)):
            with contextlib.suppress(OSError):
                folders.add((os.path.realpath(path.parent), path.parent.stat().st_ino))
    return folders


class OwnedCards:
    """Keeps one set of jobs for each owned card, as cards come, change and go."""

    def __init__(self, publisher: Publisher, prover: Prover, fetcher: Fetcher, engine: Callable[[], str]) -> None:
        self._publisher, self._fetcher, self._engine = publisher, fetcher, engine
        self._upkeep = Upkeep(publisher, prover, fetcher)
        self._cards: dict[str, _CardJobs] = {}
        self._seen: tuple[int, str] | None = None
        self._touched, self._unwatch = asyncio.Event(), asyncio.Event()
        self._watched: set[tuple[str, int]] = set()
        self._watcher: asyncio.Task[None] | None = None
        self._jobs = Jobs()
        self._jobs.start_self_paced("watching card files", self._reread)

    async def refresh(self) -> None:
        serial, engine = self._publisher.store.owned.state_serial(), self._engine()
        if (serial, engine) != self._seen:
            await self._follow_states(engine)
            self._seen = serial, engine
        if self._cards:
            for name, tally in load_tallies(self._publisher.store).items():
                if card := self._cards.get(name):
                    card.saw_replicas(tally)

    async def _follow_states(self, engine: str) -> None:
        states = self._publisher.states()
        for name, card in list(self._cards.items()):
            if name not in states or states[name].publishing != card.state.publishing:
                await self._cards.pop(name).jobs.stop()
                self._touched.set()
        for name, state in states.items():
            if name not in self._cards:
                self._cards[name] = _CardJobs(name, state, self._publisher, self._upkeep, self._fetcher)
                self._touched.set()
            self._cards[name].update(state, engine)

    async def _watch(self, folders: list[str]) -> None:
        """A rename-save or a symlink swap never names the file itself, so any event in its folder counts."""
        with contextlib.suppress(OSError):  # a folder that cannot be watched is left to the slow reread
            async for _ in awatch(
                *folders,
                watch_filter=None,
                recursive=False,
                debounce=200,
                stop_event=self._unwatch,
                ignore_permission_denied=True,
            ):
                self._touched.set()

    def _start_watching(self, folders: set[tuple[str, int]]) -> None:
        self._watched, self._unwatch = folders, asyncio.Event()
        self._watcher = asyncio.create_task(self._watch([folder for folder, _ in folders])) if folders else None

    async def _stop_watching(self) -> None:
        self._unwatch.set()
        if self._watcher:
            await asyncio.wait([self._watcher])

    async def _reread(self) -> Awaitable[None]:
        self._touched.clear()
        sources = {card: card.state.publishing.source for card in self._cards.values() if not card.state.publishing.app}
        folders = await in_daemon_thread(lambda: _folders(sources.values()))
        if folders != self._watched:
            await self._stop_watching()
            self._start_watching(folders)
            await asyncio.sleep(0)  # the watch begins before the files are read
        digests = await in_daemon_thread(lambda: list(map(source_digest, sources.values())))
        for card, digest in zip(sources, digests, strict=True):
            card.saw_source(digest)
        return _wait_for(self._touched, _REREAD_EVERY if sources else None)

    @property
    def faults(self) -> list[Note]:
        everyone = [self._jobs, *(card.jobs for card in self._cards.values())]
        return [fault for jobs in everyone for fault in jobs.faults.values()]

    async def stop(self) -> None:
        await asyncio.gather(self._jobs.stop(), *(card.jobs.stop() for card in self._cards.values()))
        await self._stop_watching()
