"""Owning, publishing, degrading and signing our own cards."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from cardwatch.cards.document import JsonObject
from cardwatch.cards.model import Card, Dialect
from cardwatch.cards.urls import as_ip, host_of, is_http, is_local, split
from cardwatch.errors import CardwatchError, Refused
from cardwatch.files import absolute, read_text
from cardwatch.operations.context import Operations
from cardwatch.operations.names import checked_name, free_name
from cardwatch.publish import patches
from cardwatch.publish.gate import Draft, lint_contract, read_contract
from cardwatch.publish.publisher import Publisher
from cardwatch.publish.readback import Confirmation, Sighting, engine_serves, look, record_read_back
from cardwatch.publish.render import overlaid
from cardwatch.publish.state import PERSON, Degrade, OwnedState, Publishing
from cardwatch.publish.timers import run_card_timers
from cardwatch.store.agents import OWNED
from cardwatch.store.owned import Publication
from cardwatch.store.settings import Settings
from cardwatch.text import listing, nearest

if TYPE_CHECKING:
    from cardwatch.net.fetch import Fetcher
    from cardwatch.trust.jws import PrivateKey


@dataclass(frozen=True)
class DegradePreview:
    name: str
    degrade: Degrade
    revision: int  # the contract that it was worked out on
    before: JsonObject
    after: JsonObject
    notes: list[str]  # what plain clients will and will not notice


def _checked(publishing: Publishing) -> Publishing:
    for option, url in (("--url", publishing.url), ("--health-url", publishing.health_url)):
        if url and (not is_http(url) or split(url).password):
            raise CardwatchError(f"{option} takes an http(s) URL without a password, such as https://agent.example.com")
    if publishing.endpoint and not host_of(publishing.endpoint):
        raise CardwatchError("--endpoint takes a full URL, such as https://agent.example.com/a2a")
    if min(publishing.degrade_after, publishing.restore_after) < 1:
        raise CardwatchError("a health threshold is a number of probes, at least 1")
    to = str(absolute(publishing.to)) if publishing.to else ""
    return replace(publishing, source=str(absolute(publishing.source)), to=to)


def _key(path: str) -> "PrivateKey":
    from cardwatch.trust.jws import PrivateKey

    return PrivateKey.parse(read_text(path)) if path else PrivateKey.generate()


def srv_record(url: str) -> str:
    """The DNS record that lets others find the card from the domain alone; empty for an address that has no name."""
    host, parts = host_of(url), split(url)
    if not host or as_ip(host) or is_local(url):
        return ""
    return f"_agent._tcp.{host}. 3600 IN SRV 0 0 {parts.port or (443 if parts.scheme == 'https' else 80)} {host}."


class Owned(Operations):
    @cached_property
    def _publisher(self) -> Publisher:
        return Publisher(self._store, self._context.home, self._context.config)

    def states(self) -> dict[str, OwnedState]:
        return {name: OwnedState.from_json(state) for name, state in self._store.owned.states().items()}

    def state(self, name: str) -> OwnedState:
        return self._publisher.load(name)[1]

    def contract(self, name: str) -> Card:
        agent, state = self._publisher.load(name)
        return self._publisher.contract(agent, state.contracts[-1]).card

    def publications(self, name: str) -> list[Publication]:
        """Who published what, when and why; newest first."""
        return self._store.owned.publications(self._store.agents.get(name, OWNED).id)

    def _ensure_targets_free(self, name: str, publishing: Publishing) -> None:
        for other, state in self.states().items():
            for option, ours, theirs in (
                ("--to", publishing.to, state.publishing.to),
                ("--url", publishing.url, state.publishing.url),
            ):
                if other != name and ours and ours.rstrip("/") == theirs.rstrip("/"):
                    raise CardwatchError(
                        f"{other} is already published at {ours}; give this card a {option} of its own"
                    )

    def own(
        self, name: str, publishing: Publishing, *, key_file: str = "", new_key: bool = False, unsigned: bool = False
    ) -> tuple[str, list[str]]:
        """Take a card file as ours and publish it. Returns its name, and what to know before an incident."""
        from cardwatch.publish.drafts import FOREIGN_SIGNATURE

        publishing = _checked(publishing)
        contract, came_signed = read_contract(publishing)
        faults, warnings = lint_contract(contract, publishing.url)
        key = _key(key_file) if key_file or new_key else None
        if came_signed and not (key or unsigned):
            faults.append(FOREIGN_SIGNATURE)
        if faults:
            raise Refused(f"refused to publish {publishing.source}: {'; '.join(faults)}")
        with self._store.transaction():
            name = name or free_name(self._store, contract.card.name)
            if (known := self._store.agents.find(name)) and known.kind == OWNED:
                raise CardwatchError(
                    f"{name} is already ours; use `cardwatch publish {name}` or `cardwatch configure {name}`"
                )
            self._ensure_targets_free(name, publishing)
            id_ = self._store.agents.add(checked_name(name), OWNED, publishing.source, Settings())
            first = self._store.revisions.add(id_, contract, time.time(), None, "first published")
            self._store.owned.save_state(
                id_, OwnedState(publishing, [first], drop_foreign_signature=unsigned).to_json()
            )
            with self._publisher.republishing(name, "own") as editing:
                if key:
                    self._publisher.add_key(editing, key)
        notes = [f"{each.path or 'the card'}: {each.message}" for each in warnings if each.severity != "note"]
        return name, self._reachability(publishing) + patches.inexpressible(contract.card) + notes

    def _reachability(self, publishing: Publishing) -> list[str]:
        listening = self._context.engine().address or self._context.config.listen
        if is_local(publishing.url) or (not publishing.url and not publishing.to and is_local(f"//{listening}")):
            return [
                "the card is reachable only on loopback; give --url with --to DIR, "
                "or run with --listen behind your proxy"
            ]
        return []

    def configure(self, name: str, publishing: Publishing) -> None:
        """Change where a card comes from and goes to. A new source or endpoint becomes a draft, for the gate."""
        publishing = _checked(publishing)
        with self._publisher.republishing(name, "configure") as editing:
            self._ensure_targets_free(name, publishing)
            faults, _ = lint_contract(
                self._publisher.contract(editing.agent, editing.state.contracts[-1]), publishing.url
            )
            if faults and publishing.url != editing.state.publishing.url:
                raise Refused(f"refused to publish {name} at {publishing.url}: {'; '.join(faults)}")
            if publishing.to != editing.state.publishing.to:
                self._publisher.leave_web_root(editing.state)
            if not publishing.health_url:
                editing.state.degrades = {by: each for by, each in editing.state.degrades.items() if by == PERSON}
            editing.state.publishing = publishing

    def draft(self, name: str) -> Draft:
        """The file's current content, with what the gate makes of it."""
        from cardwatch.publish.drafts import draft_from_file

        return draft_from_file(self._publisher, self._context.prover, name)

    def rollback_draft(self, name: str) -> Draft:
        from cardwatch.publish.drafts import draft_of_rollback

        return draft_of_rollback(self._publisher, self._context.prover, name)

    def publish(self, draft: Draft, *, confirmed: bool = False, override: str = "", reason: str = "") -> None:
        """Publish exactly this draft or rollback, if the gate lets it through."""
        self._publisher.publish(draft, confirmed=confirmed, override=override, reason=reason)

    def preview_degrade(self, name: str, degrade: Degrade) -> DegradePreview:
        """A degrade that names no limit and no skill makes the card unavailable. It replaces the person's last one."""
        agent, state = self._publisher.load(name)
        card = self._publisher.contract(agent, state.contracts[-1]).card
        if degrade.skills and card.dialect == Dialect.PEER_CARD:
            raise Refused(f"{name} is a peer card, which cannot withdraw one skill; degrade the whole card instead")
        if degrade.calls_per_minute is not None and degrade.calls_per_minute < 1:
            raise CardwatchError("calls per minute must be at least 1; for none at all, leave the limit out")
        for skill in degrade.skills:
            if skill not in card.skills_by_id:
                raise CardwatchError(
                    f"{name} has no skill '{skill}'{nearest(skill, card.skills_by_id)}; "
                    f"it has {listing(card.skills_by_id)}"
                )
        if not (degrade.skills or degrade.calls_per_minute):
            degrade = replace(degrade, unavailable=True)
        after = overlaid(card, replace(state, degrades=state.degrades | {PERSON: degrade}))
        return DegradePreview(
            name, degrade, state.contracts[-1], overlaid(card, state), after, patches.what_clients_notice(card, degrade)
        )

    def degrade(self, previews: Sequence[DegradePreview]) -> None:
        """Publish these previews, all or none."""
        with self._store.transaction():
            for preview in previews:
                if self.state(preview.name).contracts[-1] != preview.revision:
                    raise Refused(f"{preview.name} was published by someone else since this preview; look at it again")
                self._publisher.degrade(preview.name, preview.degrade)

    def restore(self, names: Sequence[str]) -> None:
        """Lift the person's degrade of each card. One that a health probe made stays until the probe passes."""
        with self._store.transaction():
            for name in names:
                if PERSON in self.state(name).degrades:
                    self._publisher.degrade(name, None)

    def new_key(self, name: str, key_file: str = "") -> None:
        key = _key(key_file)
        with self._publisher.republishing(name, "new key") as editing:
            if editing.state.keys:
                raise CardwatchError(f"{name} already has a key; use `cardwatch keys rotate {name}`")
            self._publisher.add_key(editing, key)

    def rotate_key(self, name: str, key_file: str = "", *, revoke: bool = False) -> None:
        """With `revoke` the old keys stop signing at once, and peers see an unannounced key."""
        key = _key(key_file)
        with self._publisher.republishing(name, "revoke key" if revoke else "rotate key") as editing:
            if not editing.state.keys:
                raise CardwatchError(f"{name} has no key yet; use `cardwatch keys new {name}`")
            self._publisher.add_key(editing, key, revoke=revoke)

    def remove(self, name: str) -> None:
        """Withdraw the card from its targets and forget it. Its keys stay on disk."""
        self._publisher.remove(name)

    def confirm(self, names: Sequence[str], *, counts: bool = False) -> list[Confirmation]:
        """Read each card back from its targets."""
        states = {name: self.state(name) for name in names}
        engine = self._context.engine().address
        serving = {name: engine if engine and engine_serves(self._publisher, name, engine) else "" for name in states}
        urls = {name: state.publishing.url for name, state in states.items() if state.publishing.url}
        sightings = self._context.online(lambda fetcher: _look_at_all(fetcher, urls)) if urls else {}
        return [
            record_read_back(
                self._publisher, name, state.recent_digests[-1], serving[name], sightings.get(name), counts=counts
            )
            for name, state in states.items()
        ]

    def tend(self, names: Sequence[str]) -> list[Confirmation]:
        """What the engine does for owned cards on each interval, done once."""
        for name in names:
            run_card_timers(self._publisher, name, self.state(name), time.time())
            self._publisher.write_targets(name)
        return self.confirm(names, counts=True)


async def _look_at_all(fetcher: "Fetcher", urls: Mapping[str, str]) -> dict[str, Sighting]:
    import asyncio

    return dict(zip(urls, await asyncio.gather(*(look(fetcher, url) for url in urls.values())), strict=True))
