"""What guards are told about one agent's endpoints. docs/protocol.md has the format."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cardwatch.cards.destinations import Destination, destination_of, standard_binding
from cardwatch.cards.document import JsonObject
from cardwatch.cards.model import Card
from cardwatch.cards.urls import origin_of
from cardwatch.cards.versions import major_minor
from cardwatch.changes.change import area_of
from cardwatch.changes.rules import Level
from cardwatch.operations.card_in_force import card_in_force
from cardwatch.store import Store
from cardwatch.store.agents import PEER, Agent, one_line
from cardwatch.store.alerts import Alert
from cardwatch.store.claims import Claim, Place
from cardwatch.times import DAY, parse_date
from cardwatch.watch.claims import LONGEST_NAME, LONGEST_URL, Claimant, endpoints_of, place_of, without_secrets

_MOST_SKILLS = 200
_MOST_REVISIONS = 10
_FOR_GOOD = 3650 * DAY


class Route(NamedTuple):
    place: Place
    claim: Claim
    kind: str
    encoded: bytes
    ours: bool  # it comes from a card that we own

    def stands(self, claims: Sequence[Claim]) -> bool:
        """Whether it holds against the other cards that were approved with this endpoint."""
        ours = self.claim
        others = [each for each in claims if each.agent_id != ours.agent_id]
        if not ours.approved:
            return not others
        if self.kind == "drained":  # it redirects credentials, so a tie goes to the agent that was added first
            return all((ours.closeness, -ours.agent_id) > (each.closeness, -each.agent_id) for each in others)
        return all(ours.closeness >= each.closeness for each in others)


def _as_dialled(endpoint: Destination) -> str:
    return endpoint.written if standard_binding(endpoint.binding) == "GRPC" else endpoint.url


def _route(claimant: Claimant, endpoint: Destination, kind: str, notice: JsonObject, *, narrow: bool = True) -> Route:
    place = place_of(endpoint)
    route = {"url": without_secrets(_as_dialled(endpoint))[: 2 * LONGEST_URL], "peer": claimant.agent.name}
    if narrow:
        route["tenant"] = endpoint.tenant[:LONGEST_URL]
        route |= {"query_sha256": place.query_sha256} if place.query_sha256 else {}
    encoded = json.dumps(route | {kind: notice}, separators=(",", ":")).encode()
    return Route(place, claimant.claim(place), kind, encoded, claimant.agent.kind != PEER)


def _doubts_the_card(alert: Alert) -> bool:
    return not alert.undone and area_of(alert.change) != "destinations"


def _suspects(claimant: Claimant, alerts: list[Alert]) -> dict[Place, tuple[Destination, Alert]]:
    """Every endpoint of a card that may be forged. Of any other card, only those on origins that nobody approved."""
    origins = {origin_of(each.url) for each in claimant.approved.values()}
    suspects: dict[Place, tuple[Destination, Alert]] = {}
    for alert in filter(_doubts_the_card, alerts):
        suspects = {place: (each, alert) for place, each in claimant.listed.items()}
    # A caller may hold the card that raised an alert long after the peer has replaced it.
    cards = {alert.to_revision: alert for alert in alerts[:_MOST_REVISIONS]}
    if standing := [alert for alert in alerts if not alert.undone]:
        cards.setdefault(claimant.agent.revision, standing[0])
    for revision, alert in cards.items():
        for place, each in endpoints_of(claimant.load(revision)).items():
            if origin_of(each.url) not in origins:
                suspects.setdefault(place, (each, alert))
    return suspects


def _security_routes(claimant: Claimant, alerts: list[Alert]) -> Iterator[Route]:
    for place, (endpoint, alert) in _suspects(claimant, alerts).items():
        # A summary quotes addresses whole, and every guard is sent this.
        reason = f"security alert {alert.id} ({alert.change.rule}) is open"
        yield _route(claimant, endpoint, "security", {"reason": reason}, narrow=place in claimant.approved)


def _speaks(endpoint: Destination) -> tuple[str, str]:
    return standard_binding(endpoint.binding), major_minor(endpoint.protocol_version)


def _standby(claimant: Claimant, card: Card, drained: Destination, base: str) -> JsonObject | None:
    """The first approved endpoint that the drained one's clients can speak to."""
    for each in (destination_of(endpoint, base) for endpoint in card.endpoints):
        approved = claimant.approved.get(place_of(each))
        same = _speaks(each) == _speaks(drained)
        # Its whole address would go to every guard, so one with a user or a query cannot stand in.
        if approved and same and place_of(each) != place_of(drained) and without_secrets(each.url) == each.url:
            return {"url": _as_dialled(approved), "tenant": approved.tenant}
    return None


def _availability_routes(claimant: Claimant, card: Card, now: float) -> Iterator[Route]:
    said, until = card.availability, parse_date(card.availability.until)
    if until is not None and until <= now:
        return
    notice: JsonObject = {
        "reason": one_line(said.reason),
        "until": until if until and until < now + _FOR_GOOD else None,
    }
    origins = {origin_of(each.url) for each in claimant.approved.values()}
    skills = [each for each in said.withdrawn if len(each) <= LONGEST_NAME][:_MOST_SKILLS]
    for endpoint in (claimant.approved | claimant.listed).values():
        if origin_of(endpoint.url) in origins and not said.available:
            yield _route(claimant, endpoint, "unavailable", notice)
        elif origin_of(endpoint.url) in origins and skills:
            yield _route(claimant, endpoint, "withdrawn", notice | {"skills": skills})
    yield from _drain_routes(claimant, card, notice)


def _drain_routes(claimant: Claimant, card: Card, notice: JsonObject) -> Iterator[Route]:
    base = claimant.current.served_at if claimant.current else ""
    for drained in (destination_of(each, base) for each in card.availability.drained[:_MOST_SKILLS]):
        approved = claimant.approved.get(place_of(drained))
        if approved and (standby := _standby(claimant, card, drained if all(_speaks(drained)) else approved, base)):
            yield _route(claimant, approved, "drained", notice | {"standby": standby})


def routes_of(store: Store, agent: Agent) -> list[Route]:
    """No card is read for an agent that has nothing to say."""
    claimant, alerts = Claimant(store, agent), []
    if agent.kind == PEER and agent.worst_level == Level.SECURITY:
        alerts = [each for each in store.alerts.open_for(agent.id) if each.change.level == Level.SECURITY]
    routes = list(_security_routes(claimant, alerts)) if alerts else []
    # Nobody would see a paused peer come back.
    believed = agent.degraded and not agent.settings.paused and not any(map(_doubts_the_card, alerts))
    if believed and (card := card_in_force(store, agent)):
        routes += _availability_routes(claimant, card, store.now())
    return routes
