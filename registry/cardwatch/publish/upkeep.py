"""The jobs that keep an owned card current. The engine runs each when it is due, and `poll` runs them all once."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from cardwatch.errors import CardwatchError, StoreError, set_aside
from cardwatch.net.addresses import CARD_PATH
from cardwatch.net.fetch import Fetcher
from cardwatch.proofs.interface import Prover
from cardwatch.publish.addresses import agent_addresses
from cardwatch.publish.app_card import AppCard
from cardwatch.publish.deploys import READS_TO_COMPARE, assess_deploy, note_unreadable, settle_deploy
from cardwatch.publish.drafts import UNREADABLE, History, draft_of_proposal, load_history, note_draft, settle_draft
from cardwatch.publish.enforcement import Tally, load_tallies, tally_for
from cardwatch.publish.gate import differ
from cardwatch.publish.publisher import Publisher
from cardwatch.publish.readback import Confirmation, note_app_path, record_read_back
from cardwatch.publish.sightings import EngineFetcher, at_public_address
from cardwatch.publish.sources import read_proposal, with_remote_schemas
from cardwatch.publish.state import OwnedState
from cardwatch.publish.timers import run_card_timers
from cardwatch.system.threads import in_daemon_thread

_DRAFTS_AT_ONCE = 8
_MOST_TRIES = 32
_SECONDS_FOR_REPLICAS = 1.5


def _tries_to_reach_all(replicas: int) -> int:
    """A load balancer picks the replica, so it takes several requests."""
    return min(2 * replicas, _MOST_TRIES)


class Upkeep:
    def __init__(self, publisher: Publisher, prover: Prover, fetcher: Fetcher) -> None:
        self._publisher, self._prover, self._fetcher = publisher, prover, fetcher
        self._turns = asyncio.Semaphore(_DRAFTS_AT_ONCE)

    def _app(self, name: str, state: OwnedState) -> AppCard:
        settings = self._publisher.store.agents.get(name).settings
        return AppCard(self._fetcher, state, settings, self._publisher.keyring.source_secret(name))

    async def verify_replicas(self, name: str, tally: Tally) -> None:
        """Send the secret to where the agent is."""

        async def tell(url: str) -> None:
            app = self._app(name, state)
            with suppress(CardwatchError):  # the replicas stay unverified, which is shown
                # An endpoint in a file may be a partner's or a vendor's, and anyone can set this off with a claim.
                if state.publishing.app or await app.is_wrapped_at(url):
                    for _ in range(_tries_to_reach_all(tally.replicas + tally.unverified)):
                        await app.ask(url)

        await asyncio.to_thread(self._publisher.renew_source_secret, name)
        agent, state = await asyncio.to_thread(self._publisher.load, name)
        contract = await asyncio.to_thread(self._publisher.contract, agent, state.contracts[-1])
        await asyncio.gather(*map(tell, agent_addresses(state, contract.card)))

    async def _follow_app(self, history: History) -> None:
        publisher, name = self._publisher, history.name
        try:
            await asyncio.to_thread(publisher.renew_source_secret, name)
            app = self._app(name, history.state)
            readings, published, deploy = [await app.read()], history.published, None
            # While a change waits, one reply from an old replica does not show that it is gone.
            if history.state.draft or readings[0].contract.body != published.body:
                readings += [await app.read() for _ in range(READS_TO_COMPARE - 1)]
            proposal = next((each for each in readings if each.contract.body != published.body), readings[0])
            if proposal.refers_elsewhere:
                proposal = await with_remote_schemas(self._fetcher, proposal, published)
            if differ(published, proposal.contract):
                async with self._turns:
                    draft = await in_daemon_thread(lambda: draft_of_proposal(history, proposal, self._prover))
                    deploy = await in_daemon_thread(lambda: assess_deploy(publisher, self._prover, draft, readings))
            await asyncio.to_thread(settle_deploy, publisher, history, proposal, deploy)
        except StoreError:
            raise
        except CardwatchError as error:
            await asyncio.to_thread(note_unreadable, publisher, name, error.note)

    async def follow_source(self, name: str) -> bool:
        """Note how the source differs, or publish it. True if the answer may change while no file does."""
        history = await asyncio.to_thread(load_history, self._publisher, name)
        publishing = history.state.publishing
        if publishing.app:
            await self._follow_app(history)
            return True
        try:
            proposal = await in_daemon_thread(lambda: read_proposal(publishing))
            if proposal.refers_elsewhere:
                proposal = await with_remote_schemas(self._fetcher, proposal, history.published)
            async with self._turns:
                draft = await in_daemon_thread(lambda: draft_of_proposal(history, proposal, self._prover))
            await asyncio.to_thread(settle_draft, self._publisher, draft, publishing)
        except StoreError:
            raise
        except CardwatchError as error:  # half-written or deleted: what is served stays as it is
            await asyncio.to_thread(note_draft, self._publisher, name, UNREADABLE, error.note)
            return False
        return proposal.refers_elsewhere or draft.unfinished

    async def keep_timers(self, name: str) -> None:
        await asyncio.to_thread(self._publisher.write_targets, name)
        await asyncio.to_thread(self._publisher.sign_if_behind, name)
        await asyncio.to_thread(run_card_timers, self._publisher, name)

    async def read_back(self, name: str, engine: str, *, counts: bool) -> Confirmation:
        """`engine` is the address of an engine that serves the card."""
        await asyncio.to_thread(self._publisher.write_targets, name)
        agent, state = await asyncio.to_thread(self._publisher.load, name)
        tries = _tries_to_reach_all(load_tallies(self._publisher.store).get(name, Tally()).replicas)
        access = agent.settings.access
        sighting = await at_public_address(self._fetcher, state, access, tries) if state.public_url else None
        if sighting and sighting.app_path and not state.publishing.app:
            await asyncio.to_thread(note_app_path, self._publisher, name, sighting.app_path)
        return await asyncio.to_thread(
            record_read_back, self._publisher, name, state.recent_digests[-1], engine, sighting, counts=counts
        )

    async def _until_replicas_know(self, name: str) -> None:
        state = self._publisher.load(name)[1]
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_REPLICAS):
                while True:
                    tally = tally_for(state, load_tallies(self._publisher.store).get(name))
                    if tally.current == tally.replicas and (tally.replicas or not state.app_path):
                        return
                    await asyncio.sleep(0.02)

    async def confirm(self, names: Sequence[str], engine: str, *, counts: bool) -> list[Confirmation]:
        """Read cards back from outside the engine. `engine` is where a running one listens, and it is asked first."""

        async def confirm_one(name: str) -> Confirmation:
            served = self._publisher.store.owned.served
            before = served(name).get(CARD_PATH)
            card = await direct.card(engine, name) if engine else None
            serving = card and card in (before, served(name).get(CARD_PATH))  # someone may publish meanwhile
            if serving:
                await self._until_replicas_know(name)
            return await self.read_back(name, engine if serving else "", counts=counts)

        async with EngineFetcher() as direct:
            return await asyncio.gather(*map(confirm_one, names))

    async def once(
        self, names: Sequence[str], engine: str, failed: Callable[[CardwatchError], None]
    ) -> list[Confirmation]:
        """A job that fails holds up no other, and goes to `failed`."""

        async def renew(name: str) -> None:
            for job in (self.keep_timers, self.follow_source):
                with set_aside(failed):
                    await job(name)

        await asyncio.gather(*map(renew, names))
        return await self.confirm(names, engine, counts=True)
