"""An extended card, and the one view that it makes together with the public card."""

import shlex
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

from cardwatch.cards.digests import digest_of_value
from cardwatch.cards.document import Json, JsonObject, parse_json, value_at
from cardwatch.cards.members import fold
from cardwatch.cards.model import Availability, Card
from cardwatch.cards.reader import read_document
from cardwatch.cards.urls import is_http
from cardwatch.errors import Give, NotACard, Note
from cardwatch.trust.verdict import Verdict


@dataclass(frozen=True)
class Extended:
    body: bytes = field(repr=False)  # the reply as it came, with its JSON-RPC envelope if it had one
    # While it cannot be fetched: the skills that have since left the public card, for which this copy cannot vouch.
    left_out: tuple[str, ...] = ()
    still_withdrawn: tuple[str, ...] = ()  # and those that were withdrawn when this copy was made
    verdict: Verdict | None = None  # on its own signatures, once they have been checked

    @cached_property
    def card(self) -> Card:
        duplicates: list[str] = []
        reply = parse_json(self.body, duplicates)
        enveloped = isinstance(reply, dict) and "result" in reply and "skills" not in reply
        card = read_document(reply["result"] if enveloped else reply, tuple(duplicates))
        if not card.dialect.official and not card.skills:
            raise NotACard("the reply is not an A2A card")
        return card

    @cached_property
    def digest(self) -> str:
        """The order of members changes nothing."""
        return self._digest_of(self.card.document)

    @cached_property
    def identity(self) -> str:
        """Nor does a fresh signature by the same key."""
        verdict = self.verdict or Verdict()
        return self._digest_of([_unsigned(self.card.document), verdict.trust, sorted(verdict.signers)])

    def _digest_of(self, content: Json) -> str:
        return digest_of_value([content, self.card.duplicate_members, self.left_out, self.still_withdrawn], 32)


@dataclass(frozen=True, kw_only=True)
class WholeCard(Card):
    """The public card, with the skills that a caller with our credentials gets. Its `document` is the public one."""

    public: Card = field(repr=False)
    merged: Card = field(repr=False)  # the extended card, filled in from the public one


def _unsigned(document: JsonObject) -> JsonObject:
    return {name: value for name, value in document.items() if name != "signatures"}


def _availability(public: Availability, extended: Availability, also: tuple[str, ...]) -> Availability:
    return replace(
        public if public.degraded else extended,
        available=public.available and extended.available,
        withdrawn=tuple(dict.fromkeys(public.withdrawn + extended.withdrawn + also)),
    )


def _merged(public: Card, extended: Extended) -> Card:
    """Some extended cards repeat the public one, and others hold only what they add."""
    card = extended.card
    availability = _availability(public.availability, card.availability, extended.still_withdrawn)
    own = [skill for skill in card.skills if skill.id not in extended.left_out]
    listed = {skill.id for skill in own}
    written: list[Json] = [
        value_at(source.document, skill.path)
        for source, skills in ((card, own), (public, [each for each in public.skills if each.id not in listed]))
        for skill in skills
        if skill.id not in availability.withdrawn
    ]
    merged = read_document(_unsigned(public.document | card.document) | {"skills": written}, card.duplicate_members)
    return replace(merged, availability=availability)


def with_extended(public: Card, extended: Extended | None) -> Card:
    if extended is None:
        return public
    merged, known = _merged(public, extended), public.skills_by_id
    skills = tuple(
        replace(skill, extended=skill.id not in known, path=f"/extended{skill.path}")
        if skill.id in extended.card.skills_by_id
        else known.get(skill.id, skill)
        for skill in merged.skills
    )
    members = {each.name: getattr(public, each.name) for each in fields(Card)}
    members |= {"skills": skills, "schemes": {**merged.schemes, **public.schemes}, "availability": merged.availability}
    return WholeCard(**members, public=public, merged=merged)


def declares_extended(card: Card) -> bool:
    return card.dialect.official and card.capabilities.get("extendedAgentCard", False)


def _token_service(card: Card) -> list[Give]:
    """It is offered, and never used until the operator gives it."""
    flows = [flow for scheme in card.schemes.values() for flow in scheme.flows if is_http(flow.token_url)]
    services = [flow.token_url for flow in flows if fold(flow.name) == fold("clientCredentials")]
    return [Give("oauth", shlex.quote(url), "if you trust that token service") for url in services[:1]]


def unseen_extended(card: Card) -> Note | None:
    """For a card that declares an extended one which we do not have."""
    if isinstance(card, WholeCard) or not declares_extended(card):
        return None
    cause = "it has an extended card that we cannot see, which is read for a peer with credentials for its endpoint"
    return Note(cause, (*_token_service(card), Give("header", "NAME=env:VAR")))


def login_offer(card: Card) -> Note | None:
    """What a login would add, for a peer that has no credentials."""
    steps = tuple(_token_service(card))
    return unseen_extended(card) or (Note("its card names a token service for calls", steps) if steps else None)
