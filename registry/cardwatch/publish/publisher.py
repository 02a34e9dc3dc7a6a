"""Changing an owned card. Each change renders and signs afresh in one transaction, then rewrites the web root."""

import getpass
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from cardwatch.cards.document import parse_json
from cardwatch.cards.model import Dialect
from cardwatch.cards.versions import parse_version, series
from cardwatch.changes.change import change
from cardwatch.changes.snapshot import Snapshot
from cardwatch.config import Config
from cardwatch.errors import CardwatchError, Refused
from cardwatch.events import emit
from cardwatch.files import read_file
from cardwatch.home import Home
from cardwatch.net.addresses import CARD_PATH
from cardwatch.publish.gate import Draft, bumps_major
from cardwatch.publish.keyring import Keyring
from cardwatch.publish.render import content_digest, render
from cardwatch.publish.state import PERSON, Degrade, OldMajor, OwnedState
from cardwatch.publish.webroot import withdraw, write_web_root
from cardwatch.store import Store
from cardwatch.store.agents import OWNED, Agent, one_line
from cardwatch.store.owned import Publication
from cardwatch.trust.verdict import Trust
from cardwatch.watch.desk import AlertDesk

if TYPE_CHECKING:
    from cardwatch.trust.jws import PrivateKey

ENGINE = "engine"
_DIGESTS_REMEMBERED = 20


def operator() -> str:
    with suppress(KeyError, OSError):
        return os.environ.get("SUDO_USER") or getpass.getuser()
    return "unknown"


def source_digest(state: OwnedState) -> str:
    with suppress(CardwatchError):
        return hashlib.sha256(read_file(state.publishing.source)).hexdigest()
    return ""


def _major_path(version_label: str) -> str:
    version = parse_version(version_label)
    return "v" + ".".join(map(str, series(version))) if version else ""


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

    def contract(self, agent: Agent, revision: int) -> Snapshot:
        snapshot = self.store.revisions.load(agent.id, revision)
        assert snapshot
        return snapshot

    @contextmanager
    def noting(self, name: str) -> Iterator[Editing]:
        """Change what is remembered about a card, but not what is served."""
        with self.store.transaction():
            editing = Editing(*self.load(name), time.time())
            yield editing
            self.store.owned.save_state(editing.agent.id, editing.state.to_json())
            self.store.agents.update(editing.agent.id)

    @contextmanager
    def republishing(self, name: str, action: str, reason: str = "", who: str = "") -> Iterator[Editing]:
        """Change a card's state; what is served follows from it."""
        with self.noting(name) as editing:
            yield editing
            self._serve(editing)
            record = Publication(
                editing.now, who or operator(), action, one_line(reason, 500), editing.state.contracts[-1]
            )
            self.store.owned.log(editing.agent.id, record)
            self.store.database.after_commit(
                lambda: emit("published", agent=name, action=action, who=record.who, reason=reason)
            )
            self.store.database.after_commit(lambda: self.write_targets(name))

    def _serve(self, editing: Editing) -> None:
        agent, state = editing.agent, editing.state
        keys = [self.keyring.load(agent.name, record) for record in state.keys]
        contract = self.contract(agent, state.contracts[-1])
        if keys and contract.card.dialect == Dialect.PEER_CARD:
            raise Refused("a peer card allows no other members, so it cannot carry a signature")
        served = render(state, lambda revision: self.contract(agent, revision).card, keys)
        self.store.owned.serve(agent.id, served)
        state.recent_digests = [*state.recent_digests, content_digest(parse_json(served[CARD_PATH]))][
            -_DIGESTS_REMEMBERED:
        ]
        state.unwritten, state.misses = bool(state.publishing.to), 0
        state.live, state.live_detail = "unconfirmed", "not read back yet"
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
        """Rewrite the web root from the database. A failure becomes an alert, and the engine tries again."""
        if not self.load(name)[1].unwritten:
            return
        # Under the write lock, so that two publishers cannot leave the older card in place.
        with self.noting(name) as editing:
            state, served = editing.state, self.store.owned.served(name)
            root, failure = Path(state.publishing.to), None
            try:
                write_web_root(root, served)
                withdraw(root, [path for path in state.written if path not in served])
                state.unwritten, state.written = False, list(served)
            except OSError as error:
                failure = change("publish-failed", "", f"cannot write to {root}: {error.strerror}")
                state.live_detail = failure.summary
            desk = AlertDesk(self.store, editing.agent, editing.now)
            desk.mirror("publish-failed", failure)
            desk.finish()

    def adopt_contract(self, editing: Editing, draft: Draft) -> None:
        state, agent = editing.state, editing.agent
        if state.contracts[-1] != draft.published_revision:
            raise Refused(f"{agent.name} was published by someone else since this preview; look at it again")
        if draft.rollback_to:
            state.contracts.pop()
            state.held_source = source_digest(state)
        else:
            summary = draft.changes[0].summary if draft.changes else "no change in meaning"
            state.contracts.append(
                self.store.revisions.add(agent.id, draft.contract, editing.now, draft.level, summary)
            )
            state.held_source = state.draft = state.draft_level = ""
            if bumps_major(draft.published.card, draft.contract.card):
                sunset = editing.now + self.config.deprecation_window
                state.old_majors[_major_path(draft.published.card.version)] = OldMajor(
                    draft.published_revision, editing.now, sunset
                )
        state.old_majors.pop(_major_path(draft.contract.card.version), None)

    def publish(
        self, draft: Draft, *, confirmed: bool = False, override: str = "", reason: str = "", who: str = ""
    ) -> None:
        if refusal := draft.refusal(confirmed=confirmed, override=override):
            raise Refused(f"refused to publish {draft.name}: {refusal}")
        action = "rollback" if draft.rollback_to else "override" if draft.needs_override else "publish"
        with self.republishing(draft.name, action, override if draft.needs_override else reason, who) as editing:
            if draft.differs or draft.rollback_to:
                self.adopt_contract(editing, draft)

    def degrade(self, name: str, degrade: Degrade | None, by: str = PERSON, who: str = "") -> None:
        """Set or, with None, lift one party's degrade. The other party's stays."""
        with self.republishing(
            name, "degrade" if degrade else "restore", degrade.reason if degrade else "", who
        ) as editing:
            editing.state.degrades.pop(by, None)
            if degrade:
                editing.state.degrades[by] = degrade

    def add_key(self, editing: Editing, key: "PrivateKey", *, revoke: bool = False) -> None:
        """The keys it replaces co-sign for a full period, so that peers learn the new one from them."""
        until = editing.now + self.config.key_rotation
        record = self.keyring.save(editing.agent.name, key, editing.now)
        older = [each for each in editing.state.keys if not revoke and each.thumbprint != record.thumbprint]
        if any(each.kid == record.kid for each in older):
            raise Refused(f"the key id '{record.kid}' is in use by another key of this card; give the new key its own")
        older = [replace(each, signs_until=each.signs_until or until) for each in older]
        # Verifiers bound the signatures they try. The oldest key stays, since slow peers may know only that one.
        editing.state.keys = [record, *older[:-1][:2], *older[-1:]]

    def leave_web_root(self, state: OwnedState) -> None:
        try:
            withdraw(Path(state.publishing.to), state.written)
        except OSError as error:
            raise CardwatchError(f"cannot withdraw the card from {state.publishing.to}: {error.strerror}") from None
        state.written = []

    def remove(self, name: str) -> None:
        with self.store.transaction():
            agent, state = self.load(name)
            self.leave_web_root(state)
            self.store.owned.serve(agent.id, {})
            self.store.agents.remove(agent.id)
