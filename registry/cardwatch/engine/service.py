"""The engine: it holds the registry's lock, and runs watch and publish until it is told to stop."""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from filelock import FileLock, Timeout

from cardwatch.config import split_host_port
from cardwatch.engine.chores import Chores
from cardwatch.engine.server import Server
from cardwatch.engine.tending import Tending
from cardwatch.errors import CardwatchError, StoreError
from cardwatch.events import emit
from cardwatch.presence import HEARTBEAT, EngineStatus, announce
from cardwatch.publish.publisher import Publisher
from cardwatch.publish.site import Site
from cardwatch.registry import Registry
from cardwatch.times import HOUR
from cardwatch.watch.poller import Poller
from cardwatch.watch.reconcile import run_timers
from cardwatch.watch.scheduler import TICK, Scheduler

_SITE_EVERY = 0.05
_HANDOVER = 10.0
_THREADS = 32


class EngineRunning(CardwatchError):
    """Another engine holds this registry."""


class Engine:
    """A `child` is one that a dashboard started: it makes way for `cardwatch run`."""

    def __init__(self, registry: Registry, listen: str = "", *, child: bool = False) -> None:
        self._registry, self._store, self._child = registry, registry.store, child
        self._listen = listen or registry.config.listen
        split_host_port(self._listen)
        self._site = Site(self._store)
        self._server: Server | None = None
        self._chores = Chores()
        self._stopping = asyncio.Event()

    def stop(self) -> None:
        """Call from the engine's own event loop."""
        self._stopping.set()

    def _asked_to_yield(self) -> bool:
        return abs(time.time() - (self._store.database.setting("handover") or 0)) < _HANDOVER

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        other = self._registry.engine()
        if self._child and self._asked_to_yield():
            raise EngineRunning("`cardwatch run` is taking over")
        handover = other.running and other.child and not self._child
        if handover:
            self._store.database.set_setting("handover", time.time())
        lock = FileLock(self._registry.home.lock("engine"))
        try:
            # Never zero: a command that checks for an engine holds the lock for an instant.
            lock.acquire(timeout=_HANDOVER if handover else 0.5)
        except Timeout:
            pid = self._registry.engine().pid
            raise EngineRunning(
                f"an engine is already running on {self._registry.home.path} (pid {pid}); "
                "stop it, or use another CARDWATCH_HOME"
            ) from None
        except OSError as error:
            raise StoreError(
                f"cannot lock {self._registry.home.path}: {error.strerror}; check its permissions"
            ) from None
        try:
            if handover:
                self._store.database.set_setting("handover", None)
            yield
        finally:
            lock.release()

    async def _bind(self) -> None:
        if self._server is None:
            try:
                self._server = Server(self._site, self._listen)
            except CardwatchError as error:
                raise CardwatchError(f"{error}; peers are still polled, but serving needs another --listen") from None
            emit("listening", address=self._server.address)

    def _address(self) -> str:
        return self._server.address if self._server else ""

    async def _beat(self, tending: Tending) -> None:
        problem = "; ".join(dict.fromkeys([*self._chores.faults.values(), *tending.faults]))
        status = EngineStatus(True, os.getpid(), time.time(), self._address(), problem, self._child)
        await asyncio.to_thread(announce, self._store, status)

    async def _refresh(self) -> None:
        self._site.refresh()
        if self._child and self._asked_to_yield():
            self.stop()

    async def run(self) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        registry, store, chores = self._registry, self._store, self._chores
        with self._locked():
            async with registry.fetcher() as fetcher:
                policy = registry.config.policy
                scheduler = Scheduler(store, Poller(store, fetcher, registry.prover, policy), policy)
                tending = Tending(
                    Publisher(store, registry.home, registry.config), registry.prover, fetcher, self._address
                )
                emit("started", home=str(registry.home.path), pid=os.getpid())
                # Started in this order, the first heartbeat already says where cards are served.
                chores.start("serving", _SITE_EVERY, self._refresh)
                chores.start("listening", HEARTBEAT, self._bind)
                chores.start("heartbeat", HEARTBEAT, lambda: self._beat(tending))
                chores.start("pacing", 10, scheduler.review_pace)
                chores.start("polling", TICK, scheduler.dispatch)
                chores.start("recording", TICK, scheduler.commit)
                chores.start("owned cards", 0.25, tending.refresh)
                chores.start_blocking("timers", 1, lambda: run_timers(store, time.time()))
                chores.start_blocking("tidying", HOUR, store.polls.prune_resources)
                try:
                    await self._stopping.wait()
                finally:
                    await asyncio.gather(chores.stop(), tending.stop())
                    await scheduler.stop()
                    if self._server:
                        await self._server.stop()
                    with contextlib.suppress(StoreError):
                        announce(store, EngineStatus(heartbeat=time.time()))
                    emit("stopped")

    async def run_until_signalled(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self.stop)
        await self.run()
