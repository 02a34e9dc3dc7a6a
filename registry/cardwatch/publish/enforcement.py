"""Whether a degrade stops calls or is only advertised. The engine hears it from replicas, and stores it."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from cardwatch.cards.destinations import standard_binding
from cardwatch.cards.document import JsonObject
from cardwatch.cards.model import Card
from cardwatch.cards.urls import split
from cardwatch.publish.patches import combined, effective
from cardwatch.publish.state import Degrade, OwnedState
from cardwatch.store import Store
from cardwatch.text import listing, plural

ENFORCED, PARTLY, ADVERTISED, UNKNOWN = "enforced", "partly enforced", "advertised", "unknown"
_KEY = "enforcement"
_DRAINS = "a drain moves new and guarded clients, and turns no call away"
_UNTOLD = "no engine is running, so replicas do as they were last told"
_LAPSED = "the card has changed since, and the degrade now takes nothing away"


@dataclass(frozen=True)
class Tally:
    stamp: str = ""  # of the card and the degrade that it is about
    replicas: int = 0
    current: int = 0  # the replicas that have been told of them
    refused: int = 0  # calls, since the card was last in full service
    unverified: int = 0  # that say they are replicas, and are in none of these counts


def stamp_of(state: OwnedState) -> str:
    return hashlib.sha256(repr((state.recent_digests[-1:], state.degrades)).encode()).hexdigest()[:16]


def load_tallies(store: Store) -> dict[str, Tally]:
    return {name: Tally(**each) for name, each in (store.database.setting(_KEY) or {}).items()}


def save_tallies(store: Store, tallies: Mapping[str, Tally]) -> None:
    with store.transaction():
        before = load_tallies(store)
        store.database.set_setting(_KEY, {name: asdict(each) for name, each in tallies.items()})
        for name, tally in tallies.items():
            if tally != before.get(name) and (agent := store.agents.find(name)):
                store.agents.update(agent.id)  # so that dashboards look again


def tally_for(state: OwnedState, stored: Tally | None) -> Tally:
    """A tally of an earlier degrade says only how many replicas there are."""
    tally = stored or Tally()
    return tally if tally.stamp == stamp_of(state) else replace(tally, current=0)


@dataclass(frozen=True)
class Enforcement:
    state: str  # empty for a card in full service
    detail: str
    replicas: int = 0  # that follow the card
    enforcing: int = 0
    refused: int = 0
    unverified: int = 0

    def to_json(self) -> JsonObject:
        counts = {"replicas": self.replicas, "enforcing": self.enforcing, "refused": self.refused}
        counts["unverified"] = self.unverified
        return {"enforcement": self.state or "none", "enforced": self.state == ENFORCED, **counts}


def unstopped_bindings(card: Card) -> str:
    """Their names, or nothing. A replica knows a call only in JSON-RPC or REST over HTTP."""
    names = {"WebSocket" for each in card.endpoints if split(each.url).scheme in ("ws", "wss")}
    return listing(sorted(names | {"gRPC" for each in card.endpoints if standard_binding(each.binding) == "GRPC"}))


def enforcement_of(state: OwnedState, stored: Tally | None, contract: Card | None, *, engine_runs: bool) -> Enforcement:
    """Only a card that is degraded needs its `contract`."""
    tally, degrade = tally_for(state, stored), combined(list(state.degrades.values()))
    if stored and stored.replicas and stored.stamp != stamp_of(state) and not engine_runs:
        return Enforcement(UNKNOWN, _UNTOLD)  # after a restore too, when they go on turning calls away
    found = _by_replicas(effective(contract, degrade) if contract and degrade else None, tally, engine_runs=engine_runs)
    if contract and found.enforcing and (bindings := unstopped_bindings(contract)):
        found = replace(found, state=PARTLY, detail=f"{found.detail}; {bindings} calls are not stopped")
    if engine_runs and tally.unverified:
        others = f"{plural(tally.unverified, 'unverified replica')} not counted"
        found = replace(found, detail="; ".join(filter(None, (found.detail, others))), unverified=tally.unverified)
    return found


def _by_replicas(degrade: Degrade | None, tally: Tally, *, engine_runs: bool) -> Enforcement:
    replicas = tally.replicas if engine_runs else 0
    if degrade is None:
        return Enforcement("", f"{plural(replicas, 'replica')} would enforce a degrade" if replicas else "", replicas)
    if not (degrade.unavailable or degrade.skills or degrade.calls_per_minute):
        return Enforcement(ADVERTISED, _DRAINS if degrade.drained else _LAPSED, replicas)
    if tally.replicas and not engine_runs:
        return Enforcement(UNKNOWN, _UNTOLD)
    if not (replicas and tally.current):
        return Enforcement(ADVERTISED, "no replica enforces it, so plain clients keep calling", replicas)
    everywhere = tally.current == replicas
    who = plural(replicas, "replica") if everywhere else f"{tally.current} of {replicas} replicas"
    detail = f"by {who}; {plural(tally.refused, 'call')} turned away"
    if not (degrade.unavailable or degrade.calls_per_minute):
        detail += "; a call that names no skill is let through"
    return Enforcement(ENFORCED if everywhere else PARTLY, detail, replicas, tally.current, tally.refused)
