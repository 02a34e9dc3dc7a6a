"""The engine: it holds the registry's lock, and runs watch and publish until it is told to stop."""

import asyncio
import contextlib
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from cardwatch.engine.api import Api
from cardwatch.engine.jobs import Jobs
from cardwatch.engine.listener import Listener
from cardwatch.engine.lock import asked_to_yield, engine_lock
from cardwatch.engine.owned_cards import OwnedCards
from cardwatch.errors import CardwatchError, Give, Note, StoreError, dump_steps
from cardwatch.net.fetch import Fetcher
from cardwatch.publish.publisher import Publisher
from cardwatch.publish.site import Site
from cardwatch.registry import Registry
from cardwatch.settings.config import Config, load_config, split_host_port
from cardwatch.store.engine_status import HEARTBEAT, EngineStatus, announce
from cardwatch.store.secret_files import follow_home
from cardwatch.system.log import emit
from cardwatch.times import HOUR
from cardwatch.watch.committer import TICK, Committer
from cardwatch.watch.notify.sender import Sender
from cardwatch.watch.outages import review_incident
from cardwatch.watch.poller import Poller
from cardwatch.watch.reconcile import run_timers
from cardwatch.watch.scheduler import Scheduler
from cardwatch.watch.seen_needs import forget_old

_SITE_EVERY = 0.05
_THREADS = 32
_CLOCK_JUMP = 5.0
_SECONDS_TO_ANNOUNCE_STOP = 0.5


class Engine:
    """A `child` is one that a dashboard started: it makes way for one that a person starts."""

    def __init__(
        self,
        registry: Registry,
        listen: str = "",
        *,
        metrics_listen: str = "",
        api_listen: str = "",
        child: bool = False,
    ) -> None:
        self._registry, self._store, self._child = registry, registry.store, child
        self._given = listen, metrics_listen, api_listen
        self._addresses(registry.config)
        self._site = Site(self._store)
        self._cards = Listener("listening", Give("listen", purpose="to serve elsewhere; peers are still polled"))
        self._metrics = Listener("metrics", Give("metrics_listen", purpose="to serve the metrics elsewhere"))
        self._api = Api(self._store)
        self._api_port = Listener("api", Give("api_listen", purpose="to serve the API elsewhere"))
        self._config_on_disk = registry.config
        self._clock_offset = self._store.now() - time.monotonic()
        self.stopping = asyncio.Event()
        self._interrupted = asyncio.Event()

    def stop(self) -> None:
        """Call from the engine's own event loop."""
        self.stopping.set()
        self._interrupted.set()

    def _addresses(self, config: Config) -> tuple[str, str, str]:
        """For cards, and for metrics and the API if they have one."""
        cards, metrics = self._given[0] or config.listen, self._given[1] or config.metrics_listen
        port = split_host_port(cards)[1]
        if metrics and split_host_port(metrics)[1] == port != 0:
            raise CardwatchError(f"metrics cannot share port {port} with the cards, which are public; choose another")
        api = self._given[2] or config.api_listen
        for what, other in (("cards", cards), ("metrics", metrics)):
            if api and other and (shared := split_host_port(api)[1]) == split_host_port(other)[1] != 0:
                raise CardwatchError(f"the API cannot share port {shared} with the {what}; choose another")
        return cards, metrics, api

    async def _start_api(self, jobs: Jobs, address: str) -> None:
        if address:
            jobs.start("api", HEARTBEAT, partial(self._api_port.serve, self._api, address))
            jobs.start_self_paced("endpoints", self._api.routes.follow_claims)
            jobs.start_self_paced("routes", self._api.follow_routes)
            jobs.start("tokens", _SITE_EVERY, self._api.follow_tokens)
        else:
            await self._api_port.stop()

    async def _follow_config(self) -> None:
        """A change counts once it has been read twice, since an editor may be halfway through saving."""
        before, self._config_on_disk = self._config_on_disk, load_config(self._registry.home.config)
        self._addresses(self._config_on_disk)
        if before == self._config_on_disk != self._registry.config:
            self._registry.config = before
            emit("config-reloaded")
            self._interrupted.set()

    async def _refresh(self) -> None:
        self._site.refresh()
        if self._child and asked_to_yield(self._registry):
            self.stop()

    async def _refresh_owned(self, owned_cards: OwnedCards) -> None:
        self._site.refresh()  # a read-back may lead to this very engine
        await owned_cards.refresh()

    async def _follow_clock(self, scheduler: Scheduler) -> None:
        before, self._clock_offset = self._clock_offset, self._store.now() - time.monotonic()
        if abs(self._clock_offset - before) > _CLOCK_JUMP:
            emit("clock-jumped", seconds=round(self._clock_offset - before))
            await scheduler.review_pace()

    async def _beat(self, jobs: Jobs, owned_cards: OwnedCards) -> None:
        problem, now = CardwatchError.of(_problems(jobs, owned_cards)), self._store.now()
        steps = dump_steps(problem.steps)
        status = EngineStatus(True, os.getpid(), now, self._cards.address, str(problem), self._child, steps)
        await asyncio.to_thread(announce, self._store, replace(status, api_address=self._api_port.address))

    async def _work(self, fetcher: Fetcher) -> None:
        """With one configuration, until interrupted."""
        registry, store, config, jobs = self._registry, self._store, self._registry.config, Jobs()
        committer = Committer(store, config.policy)
        scheduler = Scheduler(
            store, Poller(store, fetcher, registry.prover, config.policy, probe=config.probe), committer
        )
        sender = Sender(store.outbox, registry.home.keys, fetcher)
        publisher = Publisher(store, registry.home, config)
        owned_cards = OwnedCards(publisher, registry.prover, fetcher, lambda: self._cards.address)
        listen, metrics_listen, api_listen = self._addresses(config)
        await self._metrics.stop()
        # Started in this order, the first heartbeat already says where cards are served.
        jobs.start("serving", _SITE_EVERY, self._refresh)
        jobs.start("listening", HEARTBEAT, partial(self._cards.serve, self._site, listen))
        if metrics_listen:
            from cardwatch.engine.monitor import Monitor

            monitor = Monitor(registry, scheduler, sender, partial(_problems, jobs, owned_cards))
            jobs.start("metrics", HEARTBEAT, partial(self._metrics.serve, monitor, metrics_listen))
        await self._start_api(jobs, api_listen)
        jobs.start("heartbeat", HEARTBEAT, partial(self._beat, jobs, owned_cards))
        jobs.start("config", 1, self._follow_config)
        jobs.start("pacing", 10, scheduler.review_pace)
        jobs.start("clock", 0.5, partial(self._follow_clock, scheduler))
        jobs.start_blocking("secret files", HOUR, partial(follow_home, store, registry.home.keys))
        jobs.start("polling", TICK, scheduler.dispatch)
        jobs.start("recording", TICK, committer.flush)
        jobs.start("spoiled polls", 1, scheduler.raise_fault)
        jobs.start_blocking("incident", 0.2, partial(review_incident, store))
        jobs.start("notifying", 0.2, sender.dispatch)
        jobs.start("owned cards", _SITE_EVERY, partial(self._refresh_owned, owned_cards))
        jobs.start_blocking("timers", 1, lambda: run_timers(store, store.now()))
        jobs.start_blocking("tidying", HOUR, store.polls.prune_resources)
        jobs.start_blocking("old events", HOUR, lambda: store.events.prune(store.now() - config.keep_events))
        jobs.start_blocking("old usage", HOUR, partial(forget_old, store))
        try:
            await self._interrupted.wait()
        finally:
            self._interrupted.clear()
            await jobs.stop()
            await asyncio.gather(owned_cards.stop(), scheduler.stop(), sender.stop())
            committer.close()

    async def run(self) -> None:
        threads = ThreadPoolExecutor(_THREADS, initializer=self._store.database.write_in_background)
        asyncio.get_running_loop().set_default_executor(threads)
        with engine_lock(self._registry, child=self._child):
            emit("started", home=str(self._registry.home.path), pid=os.getpid())
            try:
                while not self.stopping.is_set():
                    async with self._registry.fetcher() as fetcher:
                        await self._work(fetcher)
            finally:
                self._api.close()
                self._site.close()
                await asyncio.gather(self._cards.stop(), self._metrics.stop(), self._api_port.stop())
                with contextlib.suppress(StoreError, TimeoutError):
                    stopped = asyncio.to_thread(announce, self._store, EngineStatus(heartbeat=self._store.now()))
                    await asyncio.wait_for(stopped, _SECONDS_TO_ANNOUNCE_STOP)
                emit("stopped")


def _problems(jobs: Jobs, owned_cards: OwnedCards) -> list[Note]:
    return list(dict.fromkeys([*jobs.faults.values(), *owned_cards.faults]))
