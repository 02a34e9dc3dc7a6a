"""Changing an owned card. Each change renders and signs afresh in one transaction, then rewrites the web root."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING

from cardwatch.cards.document import parse_json
from cardwatch.cards.model import Dialect
from cardwatch.changes.change import Change, change
from cardwatch.changes.snapshot import Snapshot
from cardwatch.errors import CardwatchError, Give, Refused
from cardwatch.net.addresses import CARD_PATH, KEYS_PATH
from cardwatch.publish.gate import UNSIGNABLE_DIALECT, Draft, bumps_major, major_path
from cardwatch.publish.keyring import Keyring
from cardwatch.publish.patches import combined
from cardwatch.publish.render import content_digest, render
from cardwatch.publish.state import PERSON, Degrade, OldMajor, OwnedState
from cardwatch.publish.webroot import WebRoot
from cardwatch.settings.config import Config
from cardwatch.settings.home import Home
from cardwatch.store import Store
from cardwatch.store.agents import OWNED, Agent, one_line
from cardwatch.store.owned import Publication
from cardwatch.system.log import emit
from cardwatch.system.users import ENGINE, operator
from cardwatch.trust.verdict import Trust
from cardwatch.watch.alert_writer import AlertWriter, remove_agent
from cardwatch.watch.retired import retired_after

if TYPE_CHECKING:
    from cardwatch.trust.jws import PrivateKey

BREAK_PUBLISHED, CARD_HELD, CARD_UNREADABLE = "own-break-published", "own-card-held", "own-card-unreadable"
_DIGESTS_REMEMBERED = 20


@dataclass
class Editing:
    agent: Agent
    state: OwnedState
    now: float


class Publisher:
    def __init__(self, store: Store, home: Home, config: Config) -> None:
        self.store, self.config = store, config
        self.keyring = Keyring(home.keys)

    def load(self, name: str) -> tuple[Agent, OwnedState]:
        agent = self.store.agents.get(name, OWNED)
        return agent, OwnedState.from_json(self.store.owned.state(agent.id))

    def states(self) -> dict[str, OwnedState]:
        return {name: OwnedState.from_json(stored) for name, stored in self.store.owned.states().items()}

    def contract(self, agent: Agent, revision: int) -> Snapshot:
        snapshot = self.store.revisions.load(agent.id, revision)
        assert snapshot
        return snapshot

    @contextmanager
    def edit(self, name: str) -> Iterator[Editing]:
        """One transaction that loads a card's state and saves it. Only `sign_and_write` changes what is served."""
        with self.store.transaction():
            editing = Editing(*self.load(name), self.store.now())
            yield editing
            self.store.owned.save_state(editing.agent.id, editing.state.to_json())
            self.store.agents.update(editing.agent.id)

    def sign_and_write(
        self, editing: Editing, action: str, reason: str = "", who: str = "", *, urgent: bool = False
    ) -> None:
        """Publish the edited state. The web root is written once the database has the new card for good.

        An `urgent` change stands even if no key can be read: the served card stays as it is, and replicas enforce it.
        """
        name, who = editing.agent.name, who or operator()
        editing.state.drop_what_has_ended(editing.now)  # with no engine running, no timer has done this
        try:
            keys = self.keyring.load(name, editing.state.keys)
        except CardwatchError as error:
            if not urgent:
                raise
            self._leave_unsigned(editing, error)
        else:
            self._sign_and_store(editing, keys)
        record = Publication(editing.now, who, action, one_line(reason, 500), editing.state.contracts[-1])
        degrade = combined(editing.state.degrades.values()) if action == "degrade" else None
        self.store.owned.log(editing.agent.id, record, one_line(degrade.words()) if degrade else "")
        self.store.database.after_commit(partial(self.write_targets, name))
        self.store.database.after_commit(partial(emit, "published", agent=name, action=action, who=who, reason=reason))

    def _leave_unsigned(self, editing: Editing, error: CardwatchError) -> None:
        """Peers would take an unsigned card for a forgery."""
        state, degraded = editing.state, bool(editing.state.degrades)
        state.unsigned = f"the served card is behind, since it cannot be signed: {error}"
        state.live, state.live_detail, state.live_steps = "not served", state.unsigned, error.steps
        self.store.agents.update(editing.agent.id, status="degraded" if degraded else "ok", degraded=degraded)
        self.mirror(editing, "publish-failed", change("publish-failed", "", state.unsigned))

    def sign_if_behind(self, name: str) -> None:
        """Publish what could not be signed, if a key can be read again."""
        state = self.load(name)[1]
        if state.unsigned and any(self.keyring.secret(name, key) for key in state.keys):
            with self.edit(name) as editing:
                self.sign_and_write(editing, "sign", "a key can be read again", ENGINE)

    def renew_source_secret(self, name: str) -> None:
        """A secret that was lost is replaced, and the replicas are told."""
        if (digest := self.keyring.source_sha256(name)) != self.load(name)[1].source_sha256:
            with self.edit(name) as editing:
                editing.state.source_sha256 = digest

    def _sign_and_store(self, editing: Editing, keys: list["PrivateKey"]) -> None:
        agent, state = editing.agent, editing.state
        contract_of = cache(partial(self.contract, agent))
        contract = contract_of(state.contracts[-1])
        if keys and contract.card.dialect == Dialect.PEER_CARD:
            raise Refused(UNSIGNABLE_DIALECT)
        served = render(state, lambda revision: contract_of(revision).card, keys)
        # Replicas hold the card for after a timed degrade in advance, so that it ends with no engine too.
        lasting = replace(state, degrades={by: each for by, each in state.degrades.items() if not each.until})
        afterwards = render(lasting, lambda revision: contract_of(revision).card, keys) if lasting != state else {}
        self.store.owned.serve(agent.id, served, afterwards)
        if state.unsigned:
            state.unsigned = ""
            self.mirror(editing, "publish-failed", None)
        digest = content_digest(parse_json(served[CARD_PATH]))
        coming = [content_digest(parse_json(afterwards[CARD_PATH]))] if afterwards else []
        state.recent_digests = [*state.recent_digests, *coming, digest][-_DIGESTS_REMEMBERED:]
        if digest != content_digest(contract.card.document) and state.degrades:
            state.degraded_digests = [*state.degraded_digests, digest][-_DIGESTS_REMEMBERED:]
        state.unwritten, state.misses = bool(state.publishing.to), 0
        state.live, state.live_detail, state.live_steps = "unconfirmed", "not read back yet", ()
        degraded = bool(state.degrades) or contract.card.availability.degraded
        self.store.skills.index(agent.id, agent.name, contract.card)
        self.store.agents.show_card(agent.id, contract, revision=state.contracts[-1], changed_at=editing.now)
        self.store.agents.update(
            agent.id,
            address=state.publishing.url or state.publishing.source,
            status="degraded" if degraded else "ok",
            degraded=degraded,
            trust=Trust.VERIFIED if keys else Trust.UNSIGNED,
        )

    def write_targets(self, name: str) -> None:
        """Rewrite a web root that is behind the database or has lost a file. A failure becomes an alert."""
        state = self.load(name)[1]
        if not (state.unwritten or WebRoot(state.publishing.to).lacks_any(state.written)):
            return
        # Under the write lock, so that two publishers cannot leave the older card in place.
        with self.edit(name) as editing:
            state, served, failure = editing.state, self.store.owned.served(name), None
            if not state.publishing.to:
                return
            root = WebRoot(state.publishing.to)
            try:
                root.write(served, editing.now)
                root.withdraw(path for path in state.written if path not in served)
                state.unwritten, state.written = False, list(served)
            except OSError as error:
                cause = f"cannot write to {state.publishing.to}: {error.strerror}; check the path and its permissions"
                failure = change("publish-failed", "", cause)
                state.unwritten, state.live_detail, state.live_steps = True, failure.summary, ()
            if not state.unsigned:
                self.mirror(editing, "publish-failed", failure)

    def mirror(self, editing: Editing, rule: str, fault: Change | None) -> None:
        """Keep the card's alert of this rule open while there is a fault."""
        writer = AlertWriter(self.store, editing.agent, editing.now)
        writer.mirror(rule, fault)
        writer.finish()

    def adopt_contract(self, editing: Editing, draft: Draft, *, answered: bool) -> None:
        """`answered` says that a person has seen a loud change in it."""
        state, agent = editing.state, editing.agent
        if draft.rollback_to:
            state.contracts.pop()
        else:
            summary = draft.changes[0].summary if draft.changes else "no change in meaning"
            state.contracts.append(
                self.store.revisions.add(agent.id, draft.contract, editing.now, draft.level, summary)
            )
        state.held_source, state.draft, state.draft_steps, state.draft_level = draft.holds_back, "", (), ""
        served = replace(draft.contract, url=draft.published.url)
        state.retired = retired_after(state.retired, [draft.published], served)
        # Quiet steps are added up until a person answers for a loud one, as a peer adds them up until it accepts.
        state.confirmed = 0 if answered else state.confirmed or draft.published_revision
        if draft.deployed:
            self.mirror(editing, CARD_HELD, None)
        if bumps_major(draft.published.card, draft.contract.card):
            sunset = editing.now + self.config.deprecation_window
            old = OldMajor(draft.published_revision, editing.now, sunset)
            state.old_majors[major_path(draft.published.card)] = old
        # Callers may have moved to this major's own path, so that follows the current contract until its sunset.
        if again := state.old_majors.get(path := major_path(draft.contract.card)):
            state.old_majors[path] = replace(again, revision=state.contracts[-1])

    def publish(
        self, draft: Draft, *, confirmed: bool = False, override: str = "", reason: str = "", who: str = ""
    ) -> None:
        if refusal := draft.refusal(confirmed=confirmed, override=override):
            raise Refused.of([refusal], f"refused to publish {draft.name}: ")
        action = "rollback" if draft.rollback_to else "override" if draft.needs_override else "publish"
        why = "; ".join(filter(None, (override if draft.needs_override else "", reason)))
        with self.edit(draft.name) as editing:
            if editing.state.contracts[-1] != draft.published_revision:
                raise Refused(f"{draft.name} was published by someone else since this preview; look at it again")
            if draft.differs or draft.rollback_to:
                self.adopt_contract(editing, draft, answered=bool(draft.breaks) or draft.needs_confirmation)
            self.sign_and_write(editing, action, why, who)

    def degrade(self, editing: Editing, degrade: Degrade | None, by: str = PERSON, who: str = "") -> None:
        """Set or, with None, lift one party's degrade. The other party's stays."""
        editing.state.degrades.pop(by, None)
        if degrade:
            editing.state.degrades[by] = degrade
        self.sign_and_write(
            editing, "degrade" if degrade else "restore", degrade.reason if degrade else "", who, urgent=True
        )

    def add_key(self, editing: Editing, key: "PrivateKey", *, revoke: bool = False) -> None:
        """The keys it replaces sign on for a full period and name it, so that peers learn the new one from them."""
        name, until = editing.agent.name, editing.now + self.config.key_rotation
        older = [each for each in editing.state.keys if not revoke and each.thumbprint != key.thumbprint]
        if any(each.kid == key.kid for each in older):
            raise Refused(f"the key id '{key.kid}' is in use by another key of this card; give the new key its own")
        if len(older) == len(editing.state.keys):
            self.keyring.load(name, older)  # with none of them to co-sign, this would be a revocation in disguise
        self.spare_foreign_keys(editing.state, {key.thumbprint})
        record = self.keyring.save(name, key, editing.now)
        revoked = {*editing.state.revoked, *(each.thumbprint for each in editing.state.keys if revoke)}
        editing.state.revoked = sorted(revoked - {key.thumbprint})
        older = [replace(each, signs_until=each.signs_until or until) for each in older]
        # Verifiers bound the signatures they try. The oldest key stays, since slow peers may know only that one.
        editing.state.keys = [record, *older[:-1][:2], *older[-1:]]

    def spare_foreign_keys(self, state: OwnedState, adding: Collection[str] = ()) -> None:
        """A key set already in the web root may be a token service's, whose callers would all fail without it."""
        root = WebRoot(state.publishing.to)
        if not state.publishing.to or KEYS_PATH in state.written or (body := root.read(KEYS_PATH)) is None:
            return
        from cardwatch.trust.jws import read_key_set

        with suppress(CardwatchError):
            listed = {key.thumbprint for key in read_key_set(parse_json(body))}
            if listed and listed <= {*adding, *(each.thumbprint for each in state.keys)}:
                return
        raise Refused(
            f"{root.file(KEYS_PATH)} holds keys that are not this card's, and signing would overwrite it; "
            "move it away, or use another folder",
            Give("to", "DIR"),
        )

    def leave_web_root(self, editing: Editing) -> None:
        state, served = editing.state, self.store.owned.served(editing.agent.name)
        if not state.publishing.to:
            return
        root = WebRoot(state.publishing.to)
        unrecorded = [path for path, body in served.items() if root.read(path) == body]  # a write that was cut short
        try:
            root.withdraw([*state.written, *unrecorded])
        except OSError as error:
            raise CardwatchError(
                f"cannot withdraw the card from {state.publishing.to}: {error.strerror}; check its permissions"
            ) from None
        state.written = []
        self.mirror(editing, "publish-failed", None)

    def remove(self, name: str) -> None:
        with self.store.transaction():
            editing = Editing(*self.load(name), self.store.now())
            self.leave_web_root(editing)
            self.store.owned.forget(editing.agent.id)
            remove_agent(self.store, editing.agent)
