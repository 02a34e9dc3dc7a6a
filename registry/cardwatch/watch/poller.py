"""One poll of one peer: fetch from its sources, then assess it. The caller commits the result."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

from cardwatch import __version__
from cardwatch.cards.digests import digest_of_value
from cardwatch.changes.policy import Policy
from cardwatch.changes.rules import RULES
from cardwatch.errors import CardwatchError, StoreError
from cardwatch.net.discovery import Found
from cardwatch.net.failures import NOT_A_CARD, FetchError, own_fault
from cardwatch.net.fetch import Fetcher
from cardwatch.proofs.interface import Prover
from cardwatch.proofs.processes.prover import ProcessProver
from cardwatch.store import Store
from cardwatch.store.polls import Target
from cardwatch.store.settings import load_settings
from cardwatch.system.log import LOG
from cardwatch.watch.assess import Assessor
from cardwatch.watch.card_source import is_thorough
from cardwatch.watch.results import Assessed, Fetched, PollResult, Unchanged
from cardwatch.watch.sources import Sources

Commit = Callable[[PollResult], Awaitable[None]]
_ASSESSED_ON_THE_LOOP = 32 * 1024
_ASSESSED_AT_ONCE = 8
_QUICK_RETRIES = 3


def standard_of(policy: Policy) -> str:
    """Differs when a card may be assessed differently: under another policy, or by another release."""
    levels = {rule.id: rule.level for rule in RULES.values()} | dict(policy.levels)
    return digest_of_value([__version__, levels, sorted(policy.ignore)])


def _patience(target: Target) -> float:
    """How long a card's other findings wait for its proofs, so that one edit is usually one message."""
    return min(max(target.interval / 20, 0.5), 3)


class Poller:
    def __init__(
        self, store: Store, fetcher: Fetcher, prover: ProcessProver, policy: Policy, *, probe: bool = False
    ) -> None:
        self._store, self._fetcher, self._prover, self._policy = store, fetcher, prover, policy
        self._standard = standard_of(policy)
        self._turns = asyncio.Semaphore(_ASSESSED_AT_ONCE)
        self.sources = Sources(store, fetcher, probe=probe)

    async def poll(
        self, target: Target, links_since: float, found: Found | None = None, *, commit_early: Commit | None = None
    ) -> PollResult:
        """Links checked since `links_since` (monotonic) are not fetched again. `found` stands in for the fetch.

        If the card's proofs are slow, what is known without them is first handed to `commit_early`.
        """
        started = self._store.now()
        try:
            fetched = await self.sources.fetch(
                target, links_since, found, even_if_unchanged=self._must_reassess(target)
            )
            if isinstance(fetched, Unchanged):
                return PollResult(target, started, fetched)
            return await self._assess(target, started, fetched, commit_early)
        except FetchError as failure:
            return PollResult(target, started, failure)
        except StoreError:
            raise
        except Exception as error:  # whatever one card trips, every other peer is still polled
            if fault := own_fault(error):
                return PollResult(target, started, fault)
            if not isinstance(error, CardwatchError):
                LOG.exception("fault while polling %s", target.name)
            # This error did not pass through the fetcher, and may quote a card that echoes a credential.
            credentials = self._fetcher.credentials.of(load_settings(target.stored_settings).access)
            cause = credentials.mask(f"the card could not be processed: {error or type(error).__name__}")
            return PollResult(target, started, FetchError(cause, NOT_A_CARD))

    def _must_reassess(self, target: Target) -> bool:
        """A proof that keeps failing costs seconds each time, so after a few polls it is tried less often."""
        retry = target.unfinished and (target.unfinished <= _QUICK_RETRIES or is_thorough(target))
        return bool(retry) or target.assessed_under != self._standard

    async def _assess(
        self, target: Target, started: float, fetched: Fetched, commit_early: Commit | None
    ) -> PollResult:
        """The proofs never hold a thread: the card is assessed with those at hand, and again once they are all in."""
        deadline = time.monotonic() + _patience(target)
        with contextlib.closing(self._prover.session(target.id)) as proofs:
            assessor = self._assessor(target, fetched, proofs)
            while True:
                assessed = await self._assess_once(target, fetched, assessor)
                if (waiting := proofs.waiting()) is None:
                    return PollResult(target, started, assessed)
                proved = asyncio.wrap_future(waiting)
                if commit_early and not (await asyncio.wait([proved], timeout=deadline - time.monotonic()))[0]:
                    so_far = await self._assess_once(target, fetched, assessor, interim=True)
                    await commit_early(PollResult(target, started, so_far))
                    target, commit_early = self._after_commit(target, fetched), None
                    assessor = self._assessor(target, fetched, proofs)
                await proved

    def _after_commit(self, target: Target, fetched: Fetched) -> Target:
        """The peer as our own commit left it. If anything else happened to it, the next commit has to be dropped."""
        for now in self._store.polls.targets([target.id]):
            if now.generation == target.generation + 1 and now.digest == fetched.position.digest:
                # One poll is one failure, however often it is committed.
                return now._replace(extended_failures=target.extended_failures, probe_failures=target.probe_failures)
        return target

    def _assessor(self, target: Target, fetched: Fetched, proofs: Prover) -> Assessor:
        agent = self._store.agents.by_id(target.id)
        if agent is None:
            raise FetchError("the peer was removed")
        return Assessor(self._store, proofs, self._policy, agent, fetched.snapshot)

    async def _assess_once(
        self, target: Target, fetched: Fetched, assessor: Assessor, *, interim: bool = False
    ) -> Assessed:
        def assess() -> Assessed:
            assessment = assessor.of_poll(fetched.listed_keys, interim=interim)
            return Assessed(fetched.answer, fetched.position, assessment, self._standard)

        if not target.revision and len(fetched.snapshot.body) <= _ASSESSED_ON_THE_LOOP:
            return assess()
        async with self._turns:
            return await asyncio.to_thread(assess)
