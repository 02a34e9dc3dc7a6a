"""Owning, publishing, degrading and signing our own cards."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from cardwatch.cards.model import Card, Finding
from cardwatch.cards.references import FOLDER_URL
from cardwatch.cards.urls import is_local
from cardwatch.changes.snapshot import Snapshot
from cardwatch.errors import CardwatchError, Do, Give, Note, Refused, set_aside
from cardwatch.operations.context import Operations
from cardwatch.operations.names import checked_name, free_name
from cardwatch.publish import patches
from cardwatch.publish.adoption import adopt, watched_at
from cardwatch.publish.degrades import DegradePreview, preview_degrade
from cardwatch.publish.deploys import accept_breaks
from cardwatch.publish.drafts import draft_of_proposal, draft_of_rollback, load_history
from cardwatch.publish.enforcement import Enforcement, enforcement_of, load_tallies
from cardwatch.publish.gate import Draft, leaks, lint_contract
from cardwatch.publish.keyring import read_or_generate
from cardwatch.publish.limits import MAX_CARD_BYTES
from cardwatch.publish.publisher import CARD_HELD, CARD_UNREADABLE, Publisher
from cardwatch.publish.readback import Confirmation, record_read_back
from cardwatch.publish.sources import Proposal, read_proposal, with_remote_schemas
from cardwatch.publish.state import PERSON, PROBE, Degrade, OwnedState, Publishing
from cardwatch.publish.targets import checked, ensure_targets_free
from cardwatch.store.agents import OWNED, PEER, Agent
from cardwatch.store.alerts import Alert
from cardwatch.store.owned import Publication
from cardwatch.store.settings import Settings
from cardwatch.text import listing

if TYPE_CHECKING:
    from cardwatch.publish.upkeep import Upkeep

_FOREIGN_SIGNATURE = Note(
    "the card is signed by a key that cardwatch lacks, and any change would break that signature",
    (Give("key", "FILE"), Give("new_key", purpose="to sign it"), Give("unsigned", purpose="to publish it without")),
)
_NOT_WRAPPED = Note(
    "the agent still serves its own card, which cardwatch cannot change, and no degrade will stop a call; "
    "wrap its app in `Published`"
)
_ROOM_FOR_A_DEGRADE = 2048


def _notes_on(proposal: Proposal, warnings: Sequence[Finding]) -> list[str]:
    notes = patches.inexpressible(proposal.contract.card, enforced=bool(proposal.app_path))
    notes += [f"{each.path or 'the card'}: {each.message}" for each in warnings if each.severity != "note"]
    if len(proposal.contract.body) > MAX_CARD_BYTES - _ROOM_FOR_A_DEGRADE:
        notes.append("the card is close to 64 KiB; a degrade or a signature may take it past what clients accept")
    if any(url.startswith(FOLDER_URL) for url in proposal.contract.documents):
        notes.append(
            "the gate checks the schema files beside the card, but they are not published with it; "
            "serve them where its references point, or put them in the card"
        )
    if proposal.unfetched:
        notes.append(f"{listing(proposal.unfetched, 3)}; until that is mended, each publish needs confirmation")
    return notes


def _raise_together(errors: Sequence[CardwatchError]) -> None:
    if errors:
        kind = Refused if all(isinstance(error, Refused) for error in errors) else CardwatchError
        raise kind.of(error.note for error in errors)


def _for_each(names: Sequence[str], act: Callable[[str], object]) -> None:
    """A card that fails never holds up the others. The failures are raised together at the end."""
    errors: list[CardwatchError] = []
    for name in dict.fromkeys(names):
        with set_aside(errors.append):
            act(name)
    _raise_together(errors)


class Owned(Operations):
    @cached_property
    def _publisher(self) -> Publisher:
        return Publisher(self._store, self._context.home, self._context.config)

    def states(self) -> dict[str, OwnedState]:
        return self._publisher.states()

    def state(self, name: str) -> OwnedState:
        return self._publisher.load(name)[1]

    def contract(self, name: str) -> Card:
        agent, state = self._publisher.load(name)
        return self._publisher.contract(agent, state.contracts[-1]).card

    def publications(self, name: str) -> list[Publication]:
        """Who published what, when and why; newest first."""
        return self._store.owned.publications(self._store.agents.get(name, OWNED).id)

    def enforcement(self) -> dict[str, Enforcement]:
        """By card: whether its degrade stops calls."""
        tallies = load_tallies(self._store)
        runs = bool(tallies) and bool(self._context.engine().address)
        found = {}
        for name, state in self.states().items():
            contract = self.contract(name) if state.degrades else None
            found[name] = enforcement_of(state, tallies.get(name), contract, engine_runs=runs)
        return found

    def address_of_peer(self, name: str) -> str:
        """Where a watched peer's card is, for owning it."""
        peer = self._store.agents.get(name, PEER)
        return self._store.polls.targets([peer.id])[0].url or peer.address

    def _read_app(self, name: str, state: OwnedState, agent: Agent | None) -> Proposal:
        from cardwatch.publish.app_card import AppCard

        secret, settings = self._publisher.keyring.source_secret(name), agent.settings if agent else Settings()
        known = secret if name and secret.exists() else None
        return self._context.online(lambda fetcher: AppCard(fetcher, state, settings, known).find())

    def _proposal(
        self, name: str, state: OwnedState, agent: Agent | None, published: Snapshot | None = None
    ) -> Proposal:
        proposal = self._read_app(name, state, agent) if state.publishing.app else read_proposal(state.publishing)
        if not proposal.refers_elsewhere:
            return proposal
        return self._context.online(lambda fetcher: with_remote_schemas(fetcher, proposal, published))

    def own(
        self,
        name: str,
        publishing: Publishing,
        *,
        key_file: str = "",
        new_key: bool = False,
        unsigned: bool = False,
        on_leaks: Callable[[list[str]], None] | None = None,
    ) -> tuple[str, list[Note]]:
        """Take a card as ours and publish it. Returns its name, and what to know before an incident.

        The source is a file, or the URL of an agent that serves its own card. A peer watched there becomes this card.

        `on_leaks` is first shown any text that reads like the agent's instructions, and may raise to stop the publish.
        """
        publishing = checked(publishing)
        peer = watched_at(self._store, publishing.app, name) if publishing.app else None
        proposal = self._proposal(name and checked_name(name), OwnedState(publishing), peer)
        contract = proposal.contract
        if publishing.app:
            publishing, peer = (
                replace(publishing, source=contract.url),
                peer or watched_at(self._store, contract.url, name),
            )
        faults, warnings = lint_contract(contract, publishing.url)
        key = read_or_generate(self._store.now(), key_file) if key_file or new_key else None
        if proposal.came_signed and not (key or unsigned):
            faults.append(_FOREIGN_SIGNATURE)
        if faults:
            raise Refused.of(faults, f"refused to publish {publishing.source}: ")
        if on_leaks and (suspect := leaks(warnings)):
            on_leaks(suspect)
        with self._store.transaction():
            name = name or (peer.name if peer else free_name(self._store, contract.card.name))
            id_ = self._register(name, publishing, peer)
            first = self._store.revisions.add(id_, contract, self._store.now(), None, "first published")
            state = OwnedState(publishing, [first], drop_foreign_signature=unsigned, app_path=proposal.app_path)
            state.source_sha256 = self._publisher.keyring.source_sha256(name) if publishing.app else ""
            self._store.owned.save_state(id_, state.to_json())
            with self._publisher.edit(name) as editing:
                if key:
                    self._publisher.add_key(editing, key)
                self._publisher.sign_and_write(editing, "own")
        notes = [*self._reachability(state), *map(Note, _notes_on(proposal, warnings))]
        if not key and (kept := self._publisher.keyring.newest(name)):
            lost = f"an earlier {name} was signed, and its peers will see a lost signature"
            notes.append(Note(lost, (Do("keys new", name, "key", f"with {kept} to sign as before"),)))
        return name, notes

    def _register(self, name: str, publishing: Publishing, peer: Agent | None) -> int:
        known = self._store.agents.find(name)
        if known and known.kind == OWNED:
            raise CardwatchError(f"{name} is already ours", Do("publish", name), Do("configure", name))
        ensure_targets_free(name, publishing, self.states())
        if peer and (known is None or known.id == peer.id):
            adopt(self._store, peer, checked_name(name))
            return peer.id
        return self._store.agents.add(checked_name(name), OWNED, publishing.source, Settings())

    def _reachability(self, state: OwnedState) -> list[Note]:
        publishing = state.publishing
        if publishing.app and not (publishing.url or publishing.to):
            return [] if state.app_path else [_NOT_WRAPPED]
        listening = self._context.engine().address or self._context.config.listen
        if is_local(publishing.url) or (not publishing.url and not publishing.to and is_local(f"//{listening}")):
            steps = Give("url", purpose="with a web root"), Do("run", giving="listen", purpose="behind your proxy")
            return [Note("the card is reachable only on loopback", steps)]
        return []

    def configure(self, name: str, publishing: Publishing) -> None:
        """Change where a card comes from and goes to. A new source or endpoint becomes a draft, for the gate."""
        publishing, (agent, before) = checked(publishing), self._publisher.load(name)
        if publishing.app not in ("", before.publishing.app):
            found = self._read_app(name, replace(before, publishing=publishing), agent)
            publishing = replace(publishing, source=found.contract.url)
        with self._publisher.edit(name) as editing:
            ensure_targets_free(name, publishing, self.states())
            faults, _ = lint_contract(
                self._publisher.contract(editing.agent, editing.state.contracts[-1]), publishing.url
            )
            if faults and publishing.url != editing.state.publishing.url:
                raise Refused.of(faults, f"refused to publish {name} at {publishing.url}: ")
            state, moved = editing.state, publishing.to != editing.state.publishing.to
            if moved and state.keys:
                self._publisher.spare_foreign_keys(replace(state, publishing=publishing, written=[]))
            if moved:
                self._publisher.leave_web_root(editing)
            if not publishing.health_url and PROBE in state.degrades:
                del state.degrades[PROBE]
                self._publisher.mirror(editing, "health-degraded", None)
            if not publishing.app:
                for rule in (CARD_HELD, CARD_UNREADABLE):
                    self._publisher.mirror(editing, rule, None)
            if (publishing.app or publishing.url) != (state.publishing.app or state.publishing.url):
                state.app_path = ""
            state.publishing = publishing
            self._publisher.sign_and_write(editing, "configure")

    def draft(self, name: str) -> Draft:
        """The source's current content, with what the gate makes of it."""
        history = load_history(self._publisher, name)
        proposal = self._proposal(name, history.state, self._store.agents.get(name), history.published)
        return draft_of_proposal(history, proposal, self._context.prover)

    def rollback_draft(self, name: str) -> Draft:
        return draft_of_rollback(self._publisher, self._context.prover, name)

    def publish(self, draft: Draft, *, confirmed: bool = False, override: str = "", reason: str = "") -> None:
        """Publish exactly this draft or rollback, if the gate lets it through."""
        self._publisher.publish(draft, confirmed=confirmed, override=override, reason=reason)

    def accept(self, name: str, note: str = "") -> tuple[int, list[Alert]]:
        """Answer for what deploys broke. Returns the published revision, and the alerts that this closed."""
        return accept_breaks(self._publisher, name, note)

    def preview_degrade(self, name: str, degrade: Degrade, *, adding: bool = False) -> DegradePreview:
        """A degrade that names no limit, skill or endpoint makes the card unavailable.

        It replaces the person's last one, or with `adding` keeps all that that one took away.
        """
        tally = load_tallies(self._store).get(name)
        replicas = tally.replicas if tally and self._context.engine().address else 0
        return preview_degrade(self._publisher, name, degrade, adding=adding, replicas=replicas)

    def degrade(self, previews: Sequence[DegradePreview]) -> None:
        """Publish these previews. One that fails is raised after the others are out."""
        by_name = {preview.name: preview for preview in previews}

        def publish(name: str) -> None:
            with self._publisher.edit(name) as editing:
                if editing.state.contracts[-1] != by_name[name].revision:
                    raise Refused(f"{name} was published by someone else since this preview; look at it again")
                self._publisher.degrade(editing, by_name[name].degrade)

        _for_each(list(by_name), publish)

    def restore(self, names: Sequence[str]) -> None:
        """Lift the person's degrade of each card. One that a health probe made stays until the probe passes."""

        def lift(name: str) -> None:
            with self._publisher.edit(name) as editing:
                if PERSON in editing.state.degrades:
                    self._publisher.degrade(editing, None)

        _for_each(names, lift)

    def new_key(self, name: str, key_file: str = "") -> None:
        key = read_or_generate(self._store.now(), key_file)
        with self._publisher.edit(name) as editing:
            if editing.state.keys:
                raise CardwatchError(f"{name} already has a key", Do("keys rotate", name))
            self._publisher.add_key(editing, key)
            self._publisher.sign_and_write(editing, "new key")

    def rotate_key(self, name: str, key_file: str = "", *, revoke: bool = False) -> None:
        """With `revoke` the old keys stop signing at once, and so none of them vouches for the new one."""
        key = read_or_generate(self._store.now(), key_file)
        with self._publisher.edit(name) as editing:
            if not editing.state.keys:
                raise CardwatchError(f"{name} has no key yet", Do("keys new", name))
            self._publisher.add_key(editing, key, revoke=revoke)
            self._publisher.sign_and_write(editing, "revoke key" if revoke else "rotate key")

    def remove(self, name: str) -> None:
        """Withdraw the card from its targets and forget it. Its keys stay on disk."""
        self._publisher.remove(name)

    def _online(self, work: Callable[["Upkeep"], Awaitable[list[Confirmation]]]) -> list[Confirmation]:
        from cardwatch.publish.upkeep import Upkeep

        publisher, prover = self._publisher, self._context.prover
        return self._context.online(lambda fetcher: work(Upkeep(publisher, prover, fetcher)))

    def confirm(self, names: Sequence[str]) -> list[Confirmation]:
        """Read each card back from its targets, having first finished any write that was cut short."""
        for name in names:
            self._publisher.write_targets(name)
        states, engine = {name: self.state(name) for name in names}, self._context.engine().address
        if engine or any(state.public_url for state in states.values()):
            return self._online(lambda upkeep: upkeep.confirm(list(states), engine, counts=False))
        return [
            record_read_back(self._publisher, name, state.recent_digests[-1], "", None, counts=False)
            for name, state in states.items()
        ]

    def poll(self, names: Sequence[str]) -> list[Confirmation]:
        """What the engine does for owned cards on each interval, done once."""
        errors: list[CardwatchError] = []
        engine = self._context.engine().address
        confirmations = self._online(lambda upkeep: upkeep.once(list(dict.fromkeys(names)), engine, errors.append))
        _raise_together(errors)
        return confirmations
