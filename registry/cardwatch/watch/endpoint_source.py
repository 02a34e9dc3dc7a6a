"""What a poll learns at a peer's approved endpoint: its extended card, and whether it answers."""

import asyncio
from dataclasses import replace
from typing import NamedTuple

from cardwatch.cards.document import Json
from cardwatch.changes.extended import Extended, declares_extended, with_extended
from cardwatch.changes.snapshot import EXTENDED_SOURCE, Snapshot
from cardwatch.errors import Give, NotACard
from cardwatch.net.contacts import Contact
from cardwatch.net.endpoints import EndpointReader, contacts_of
from cardwatch.net.failures import FetchError
from cardwatch.net.fetch import Fetcher
from cardwatch.net.policy import Reach
from cardwatch.store import Store
from cardwatch.store.polls import UNSEEN, Target
from cardwatch.store.settings import load_settings
from cardwatch.text import shorten
from cardwatch.trust.signatures import unsigned_part


class _Known(NamedTuple):
    as_of: tuple[object, ...]
    contacts: list[Contact]
    available: bool = True
    asks_for_credentials: bool = False


class ApprovedEndpoints:
    """Remembered, so that an unchanged poll reads no revision."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[int, _Known] = {}

    def of(self, target: Target, fetched: Snapshot | None) -> _Known:
        as_of = target.digest, target.url, target.revision, target.approved
        if fetched:
            return self._read(target, fetched, as_of)
        if target.id not in self._known or self._known[target.id].as_of != as_of:
            current = self._store.revisions.load(target.id, target.revision or 0)
            self._known[target.id] = self._read(target, current, as_of) if current else _Known(as_of, [])
        return self._known[target.id]

    def _read(self, target: Target, current: Snapshot, as_of: tuple[object, ...]) -> _Known:
        """Those that the card still lists, or else the ones that callers were left with. First sight approves."""
        approved = self._store.revisions.load(target.id, target.approved or 0) if target.revision else current
        allowed = contacts_of(approved) if approved else []
        keys = {each.destination for each in allowed}
        listed = [each for each in contacts_of(current) if each.destination in keys]
        card = current.card
        return _Known(as_of, listed or allowed, card.availability.available, bool(card.schemes or card.requirements))


def _without_skills(value: Json, ids: tuple[str, ...]) -> Json:
    """An extension may have a list of skills too."""
    if isinstance(value, dict):
        return {name: _without_skills(member, ids) for name, member in value.items()}
    if isinstance(value, list):
        kept = (each for each in value if not (isinstance(each, dict) and each.get("id", each.get("skillId")) in ids))
        return [_without_skills(each, ids) for each in kept]
    return value


def _explained(what: str, error: FetchError) -> FetchError:
    if error.ours:
        raise error
    return FetchError(f"{what}: {error}", steps=error.steps, credential=error.credential)


class EndpointSource:
    """One poll of one peer. What fails here is noted, and never fails the poll."""

    def __init__(self, store: Store, fetcher: Fetcher, endpoints: ApprovedEndpoints, target: Target) -> None:
        self._store, self._fetcher, self._endpoints, self._target = store, fetcher, endpoints, target
        self._settings, self._limit = load_settings(target.stored_settings), Reach(target.link_limit)
        self._public: Snapshot | None = None  # the card, if this poll had to read it
        self._extended: Extended | None = None
        self.extended_failure: FetchError | None = None
        self.reader: EndpointReader | None = None  # the last that was used

    def _reader(self, contact: Contact) -> EndpointReader:
        self.reader = EndpointReader(self._fetcher, contact, self._settings.access_at(contact.origin), self._limit)
        return self.reader

    def _with_credentials(self, contacts: list[Contact]) -> list[Contact]:
        return [each for each in contacts if self._settings.has_credentials(each.origin)]

    def _contact_for_extended(self) -> Contact | None:
        settings = self._settings
        if not any(map(settings.has_credentials, (settings.origin, settings.query_origin, settings.call_origin))):
            return None
        return next(iter(self._with_credentials(self._endpoints.of(self._target, self._public).contacts)), None)

    async def _fetch_extended(self) -> Extended | None:
        if self._extended or self.extended_failure:
            return self._extended
        if contact := self._contact_for_extended():
            what = f"cannot fetch the extended card from {shorten(contact.url, 200)}"
            try:
                with self._fetcher.credentials.of(self._settings.access_at(contact.origin)).masking():
                    extended = Extended(await self._reader(contact).extended_card())
                    await asyncio.to_thread(lambda: extended.digest)
                self._extended = extended
            except FetchError as error:
                self.extended_failure = _explained(what, error)
            except NotACard as error:
                self.extended_failure = FetchError(f"{what}: {error}")
        elif self._target.extended not in ("", UNSEEN):
            cause = "cannot fetch the extended card: we no longer hold credentials for an approved endpoint"
            self.extended_failure = FetchError(cause, steps=(Give("header", "NAME=env:VAR"),))
        return self._extended

    async def extended_differs(self) -> bool:
        """For a public card that is as it was."""
        extended = await self._fetch_extended() if self._target.extended else None
        return extended is not None and extended.digest != self._target.extended

    async def extend(self, public: Snapshot, limit: Reach) -> Snapshot:
        """With its extended card: the present one, or else the last that was seen."""
        self._public, self._limit = public, limit
        if not declares_extended(public.card):
            self.extended_failure = None
            return public
        if extended := await self._fetch_extended():
            try:
                if public.card.availability.withdrawn and "signatures" not in extended.card.document:
                    extended = await asyncio.to_thread(self._signed_original, public, extended) or extended
                card = await asyncio.to_thread(with_extended, public.card, extended)
                return replace(public, card=card, source=EXTENDED_SOURCE, extended=extended)
            except NotACard as error:
                self.extended_failure = FetchError(f"cannot use the extended card: {error}")
        if self._target.extended in ("", UNSEEN):
            return public
        return await asyncio.to_thread(self._with_last_seen, public)

    def _signed_original(self, public: Snapshot, extended: Extended) -> Extended | None:
        """`Published` takes withdrawn skills out of an app's extended card, and cannot sign what is left."""
        before = self._store.revisions.load(self._target.id, self._target.revision or 0)
        original, withdrawn = before.extended if before else None, public.card.availability.withdrawn
        if not (original and original.verdict and original.verdict.holds):
            return None
        left = _without_skills(unsigned_part(original.card.document), withdrawn)
        return original if left == _without_skills(extended.card.document, withdrawn) else None

    def _with_last_seen(self, public: Snapshot) -> Snapshot:
        before = self._store.revisions.load(self._target.id, self._target.revision or 0)
        if before is None or before.extended is None:
            return public
        gone = before.public.card.skills_by_id.keys() - public.card.skills_by_id.keys()
        left_out = {*before.extended.left_out, *(gone & before.extended.card.skills_by_id.keys())}
        # Only a fresh copy can show whether a withdrawn skill of its own is back.
        seen = {*public.card.skills_by_id, *before.extended.card.skills_by_id}
        away = tuple(id_ for id_ in before.card.availability.withdrawn if id_ not in seen)
        extended = replace(before.extended, left_out=tuple(sorted(left_out)), still_withdrawn=away)
        return replace(public, card=with_extended(public.card, extended), source=EXTENDED_SOURCE, extended=extended)

    async def probe(self) -> FetchError | None:
        _, contacts, available, asks_for_credentials = self._endpoints.of(self._target, self._public)
        # A card that says the agent is unavailable has already raised that alert.
        if not contacts or not (available or self._target.probe_failures):
            return None
        contact = (self._with_credentials(contacts) or contacts)[0]
        try:
            await self._reader(contact).probe(asks_for_credentials=asks_for_credentials)
        except FetchError as error:
            return _explained(f"the endpoint {shorten(contact.url, 200)} fails", error)
        return None
