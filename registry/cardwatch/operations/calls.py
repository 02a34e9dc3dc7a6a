"""Trying a skill: a request is built and checked first, and sent only when asked, once."""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace

from cardwatch.calls.callback import Callback, plan_callback
from cardwatch.calls.credentials import access_for, required_schemes
from cardwatch.calls.model import CallResult, PreparedCall
from cardwatch.calls.protocols import Protocol, protocols_of
from cardwatch.calls.results import check, judge, structure_in
from cardwatch.cards.document import Json, fingerprint, path_keys
from cardwatch.cards.model import Card, Skill
from cardwatch.cards.urls import as_ip, host_of, is_local
from cardwatch.changes.rules import Level
from cardwatch.changes.snapshot import Snapshot
from cardwatch.errors import CardwatchError, Refused
from cardwatch.net.access import parse_header
from cardwatch.net.failures import AddressRefused
from cardwatch.net.policy import Reach, reach_of
from cardwatch.operations.agents import Agents
from cardwatch.operations.context import Operations
from cardwatch.prover import Undecided
from cardwatch.store.agents import OWNED, Agent
from cardwatch.text import listing, nearest, shorten
from cardwatch.times import HOUR, MINUTE

__all__ = ["CallResult", "Calls", "PreparedCall"]


def _skill(name: str, card: Card, id_: str) -> Skill:
    known = card.skills_by_id
    if id_ in known:
        return known[id_]
    if id_ in card.availability.withdrawn:
        reason = shorten(card.availability.reason) or "no reason given"
        raise CardwatchError(f"{name} has withdrawn {id_} for now ({reason}); try again when it is back")
    raise CardwatchError(f"{name} has no skill '{id_}'{nearest(id_, known)}; it has {listing(known) or 'none'}")


def _checked(headers: Mapping[str, str]) -> dict[str, str]:
    return dict(parse_header(f"{name}={reference}") for name, reference in headers.items())


def _notes(agent: Agent, card: Card, skill: Skill, protocol: Protocol, callback: Callback | None) -> Iterator[str]:
    settings = agent.settings
    if settings.call_headers and settings.call_origin != protocol.origin:
        yield f"the credentials remembered for {settings.call_origin} are not sent to {protocol.origin}"
    if not card.availability.available:
        yield f"the card says that it is unavailable: {shorten(card.availability.reason) or 'no reason given'}"
    if skill.deprecation or card.deprecation:
        yield f"the {'skill' if skill.deprecation else 'agent'} is deprecated"
    if required := [each.uri for each in card.extensions if each.required]:
        yield f"the card requires extensions that cardwatch does not speak: {listing(required)}"
    if callback and not callback.listen:
        yield "the result comes by callback, so sending needs --callback-url"
    elif callback and callback.base_url:
        yield f"{callback.base_url} must lead to {callback.listen}, where cardwatch listens for the result"


class Calls(Operations):
    def _current(self, name: str) -> tuple[Agent, Snapshot]:
        return self._store.agents.get(name), Agents(self._context).snapshot(name)

    def starting_points(self, name: str, skill: str) -> list[tuple[str, Json]]:
        """Labelled inputs to start from; there is always one. A witness is one that the card no longer takes."""
        agent, snapshot = self._current(name)
        found = _skill(name, snapshot.card, skill)
        points: list[tuple[str, Json]] = []
        if found.input_schema is not None:
            with contextlib.suppress(Undecided):
                schema = snapshot.resolve(found.input_schema)[0]
                points.append(("example from the schema", self._context.prover.example(schema)))
        else:
            points += [(f"example {n} from the card", structure_in(each)) for n, each in enumerate(found.examples, 1)]
        for alert in self._store.alerts.open_for(agent.id):
            if alert.change.proved and path_keys(alert.change.path)[:3] == ["skills", skill, "input"]:
                points.append((f"witness of alert {alert.id}", alert.change.witness))
        for need in self._store.needs.of_peer(agent.id):
            if need.skill == skill:
                points += [(f"sample {n} of {need.agent}", each) for n, each in enumerate(need.samples, 1)]
        return points or [("empty", "" if found.input_schema is None and snapshot.card.dialect.official else {})]

    def _ensure_trusted(self, agent: Agent, snapshot: Snapshot) -> None:
        for alert in self._store.alerts.open_for(agent.id):
            if alert.change.level == Level.SECURITY:
                way = f"`cardwatch ack {alert.id}`" if alert.undone else f"`cardwatch accept {agent.name}`"
                raise Refused(
                    f"refused to call {agent.name} while security alert {alert.id} is open ({alert.change.summary}); "
                    f"look into it, then use {way}"
                )
        if snapshot.verdict.failed:
            raise Refused(
                f"refused to call {agent.name}: its card failed verification ({snapshot.verdict.problem}); "
                f"see `cardwatch verify {agent.name}`"
            )

    def _limit(self, agent: Agent) -> Reach:
        """An endpoint is an address that the peer supplied."""
        return Reach.LOOPBACK if agent.kind == OWNED else Reach(self._store.polls.targets([agent.id])[0].reached)

    def _protocol(self, agent: Agent, snapshot: Snapshot, binding: str, *, with_headers: bool) -> Protocol:
        """The card's preferred endpoint, unless credentials are meant for another of them."""
        offered = protocols_of(agent.name, snapshot, binding)
        meant = self._accepted_origin(agent, binding) if with_headers and agent.kind != OWNED else None
        protocol = next((each for each in offered if each.origin == (meant or agent.settings.call_origin)), offered[0])
        if meant is not None and protocol.origin != meant:
            raise Refused(
                f"refused to give credentials to {protocol.origin}, where {agent.name} has moved its endpoint; "
                f"if that is right, use `cardwatch accept {agent.name}`"
            )
        # The fetcher judges every address; what can be told without DNS is told here, so that curl is spared it too.
        host = host_of(protocol.url)
        reach = reach_of(host) if as_ip(host) else Reach.LOOPBACK if is_local(protocol.url) else Reach.PUBLIC
        if reach > self._limit(agent):
            raise AddressRefused(host, reach, self._limit(agent))
        return protocol

    def _accepted_origin(self, agent: Agent, binding: str) -> str:
        """The origin that a credential in a script or in the shell's history was meant for; empty if there is none.

        A further endpoint joins the baseline unseen, so of several origins it is the one named the longest.
        """

        def origins(revision: int) -> list[str]:
            snapshot = self._store.revisions.load(agent.id, revision)
            with contextlib.suppress(CardwatchError):
                return [each.origin for each in protocols_of(agent.name, snapshot, binding)] if snapshot else []
            return []

        accepted = origins(agent.baseline or 0)
        if len(set(accepted)) > 1:
            for revision in reversed(self._store.revisions.history(agent.id)):
                if oldest := next((each for each in origins(revision.number) if each in accepted), ""):
                    return oldest
        return accepted[0] if accepted else ""

    def prepare(
        self,
        name: str,
        skill: str,
        value: Json,
        *,
        callback_url: str = "",
        callback_listen: str = "",
        headers: Mapping[str, str] | None = None,
        binding: str = "",
        time_limit: float | None = None,
        validate: bool = True,
    ) -> PreparedCall:
        """Build a request and check it. Nothing is sent. `headers` maps names to `env:VAR` or `file:PATH`."""
        agent, snapshot = self._current(name)
        self._ensure_trusted(agent, snapshot)
        card, protocol = snapshot.card, self._protocol(agent, snapshot, binding, with_headers=bool(headers))
        found = _skill(name, card, skill)
        access = access_for(protocol, agent.settings, _checked(headers or {}))
        callback = plan_callback(protocol.url, callback_url, callback_listen) if protocol.calls_back(found) else None
        if validate and found.input_schema is not None:
            fits, cause = check(self._context.prover, snapshot, found.input_schema, [value])
            if fits is None:
                raise CardwatchError(f"cannot validate the input: {cause}; --no-validate sends it unchecked")
            if not fits:
                raise CardwatchError(f"the input does not fit the schema of {skill}: {cause}; nothing was sent")
        schemes, notes = required_schemes(card, found), list(_notes(agent, card, found, protocol, callback))
        if schemes and not (access.headers or access.cert):
            notes.append(f"the card asks for {listing(each.kind or each.name for each in schemes)}, and none is given")
        time_limit = time_limit or min(max(3 * (found.typical_seconds or 0), MINUTE), HOUR)
        return PreparedCall(name, found, value, protocol, access, schemes, callback, time_limit, notes)

    def send(
        self, prepared: PreparedCall, *, approved: bool = False, cancelled: threading.Event | None = None
    ) -> CallResult:
        """Send it once and wait for its end, or until `cancelled` is set. An agent's failure is a result too."""
        from cardwatch.calls.exchange import Exchange

        name, skill = prepared.name, prepared.skill
        self._store.database.ensure_writable()
        agent, snapshot = self._current(name)
        self._ensure_trusted(agent, snapshot)
        now = _skill(name, snapshot.card, skill.id)
        if prepared.protocol not in protocols_of(name, snapshot) or _terms(now) != _terms(skill):
            raise Refused(f"the card of {name} changed after this call was prepared; look at it, then try again")
        if prepared.needs_approval and not approved:
            raise Refused(f"{skill.id} of {name} needs a person's approval; give --yes")
        if prepared.callback and not prepared.callback.listen:
            raise CardwatchError(
                f"{name} posts the result of {skill.id} back, and cannot reach this machine's loopback; "
                "give --callback-url with an address that it can reach"
            )
        limit, stop = self._limit(agent), cancelled or threading.Event()
        try:
            answer, seconds = self._context.online(lambda fetcher: Exchange(prepared, fetcher, limit).run(stop))
        except CardwatchError as error:
            raise CardwatchError(prepared.access.redact(str(error))) from None
        return judge(self._context.prover, snapshot, prepared, answer, seconds)

    def remember(self, name: str, headers: Mapping[str, str], *, binding: str = "") -> str:
        """Keep references to credentials for later calls, in place of any before. Returns the origin they are for."""
        with self._store.transaction():
            agent, origin = self._store.agents.get(name), ""
            if headers:
                snapshot = Agents(self._context).snapshot(name)
                self._ensure_trusted(agent, snapshot)
                origin = self._protocol(agent, snapshot, binding, with_headers=True).origin
            settings = replace(agent.settings, call_origin=origin, call_headers=_checked(headers))
            self._store.agents.update(agent.id, settings=settings.dump())
        return origin


def _terms(skill: Skill) -> str:
    return fingerprint([skill.input_schema, skill.input_modes, skill.mode, skill.requires_approval])
