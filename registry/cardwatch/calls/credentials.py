"""Which credentials go with a call. Each goes only to the origin that it was given for."""

from collections.abc import Mapping
from dataclasses import replace

from cardwatch.calls.protocols import Protocol
from cardwatch.cards.model import Card, Scheme, Skill
from cardwatch.errors import CardwatchError
from cardwatch.net.access import Access, parse_header
from cardwatch.store.settings import Settings


def access_for(protocol: Protocol, settings: Settings, given: Mapping[str, str]) -> Access:
    """Headers given now outrank remembered ones, which outrank those that fetch the card."""
    for_the_card = settings.access.at(protocol.origin)
    remembered = settings.call_headers if settings.call_origin == protocol.origin else {}
    headers = (*for_the_card.headers, *remembered.items(), *given.items())
    last_of_each = {name.lower(): (name, reference) for name, reference in headers}
    return replace(
        for_the_card, origin=protocol.origin, headers=tuple(last_of_each.values()), a2a_version=protocol.version
    )


def required_schemes(card: Card, skill: Skill) -> list[Scheme]:
    """Those of the first alternative; none if a caller may also come without credentials."""
    alternatives = skill.requirements or card.requirements
    if not alternatives or not all(alternatives):
        return []
    return [card.schemes.get(name, Scheme(name, "")) for name in alternatives[0]]


def placeholder(scheme: Scheme) -> tuple[str, str] | None:
    """The header that a scheme asks for, with a variable for its value."""
    if scheme.kind == "mutualTLS" or scheme.location in ("query", "cookie"):
        return None
    if scheme.kind != "apiKey":
        return "Authorization", "Basic env:CREDENTIALS" if scheme.kind == "basic" else "Bearer env:TOKEN"
    try:
        name, _ = parse_header(f"{scheme.parameter or 'X-API-Key'}=env:API_KEY")
    except CardwatchError:
        return None
    # The name is the peer's text: one with `=` in it would otherwise choose the variable or file.
    return None if "=" in scheme.parameter else (name, "env:API_KEY")
