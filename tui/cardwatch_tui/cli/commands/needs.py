"""Commands for what our agents rely on."""

from dataclasses import asdict
from typing import Annotated

from cardwatch.documents import read_json
from cardwatch.errors import CardwatchError
from cardwatch.model import Need, NeedState
from cardwatch.text import listing, plural
from cardwatch.times import rough_duration
from cardwatch_tui.cli.base import AsJson, argument, open_registry, option
from cardwatch_tui.cli.output import remark, say_json, say_table


def need(
    agent: Annotated[str, argument("AGENT", "Our agent that makes the calls; any name.")],
    peer: Annotated[str, argument("PEER", "The agent that it calls.", names=True)],
    skill: Annotated[list[str] | None, option("The skill it uses (default: any).", "--skill", metavar="ID")] = None,
    scope: Annotated[list[str] | None, option("A scope that it holds.", "--scope", metavar="SCOPE")] = None,
    version: Annotated[
        str, option("The versions it works with: 2, 2.1 or >=2.1.0.", "--version", metavar="VERSION")
    ] = "",
    binding: Annotated[str, option("The binding it speaks, such as JSONRPC.", "--binding", metavar="BINDING")] = "",
    capability: Annotated[
        list[str] | None, option("A capability or extension URI it relies on.", "--capability", metavar="NAME")
    ] = None,
    sample: Annotated[list[str] | None, option("A JSON request that it sends.", "--sample", metavar="FILE")] = None,
    drop: Annotated[bool, option("Remove the need instead.", "--remove")] = False,
    as_json: AsJson = False,
) -> None:
    """Declare that one of our agents relies on a peer. Alerts then name it."""
    samples = tuple(map(read_json, sample or ()))
    if samples and len(skill or ()) > 1:
        raise CardwatchError("a sample is a request to one skill; declare each skill with its samples by itself")
    with open_registry() as registry:
        for id_ in skill or [""]:
            what = f"{id_} of {peer}" if id_ else peer
            if drop:
                registry.needs.drop(agent, peer, id_)
                remark(f"{agent} no longer needs {what}")
                continue
            unmet = registry.needs.declare(
                Need(agent, peer, id_, tuple(scope or ()), version, binding, tuple(capability or ()), samples)
            )
            remark(f"{agent} needs {what}")
            for each in unmet:
                remark(f"note: {each}")
        if as_json:
            say_json(asdict(each) for each in registry.needs.of(peer) if each.agent == agent)


def _need_row(state: NeedState, now: float) -> tuple[object, ...]:
    need = state.need
    seen = f"{plural(state.count, 'call')}, {rough_duration(now - state.last)} ago" if state.last else ""
    terms = " ".join((*need.scopes, need.binding, *need.capabilities))
    named = need.agent, need.peer, need.skill or "any"
    return *named, need.version, len(need.samples), terms, need.source, seen, "; ".join(state.remarks)


def _list_unwatched(as_json: bool) -> None:
    with open_registry() as registry:
        called = [each.to_json() for each in registry.needs.unwatched()]
    if as_json:
        say_json(called)
    elif called:
        say_table(("AGENT", "ENDPOINT", "CALLS", "LAST"), (list(each.values()) for each in called))
    else:
        remark("no guard has reported a call to an endpoint that is not watched")


def needs(
    unwatched: Annotated[bool, option("List the endpoints that are called but not watched.", "--unwatched")] = False,
    as_json: AsJson = False,
) -> None:
    """List the needs, declared and seen, and what is wrong with each."""
    if unwatched:
        _list_unwatched(as_json)
        return
    with open_registry() as registry:
        states, others, now = registry.needs.states(), registry.needs.unwatched(), registry.now()
    if as_json:
        say_json(each.to_json() for each in states)
    elif states:
        headers = ("AGENT", "PEER", "SKILL", "VERSION", "SAMPLES", "WITH", "SOURCE", "SEEN", "PROBLEM")
        say_table(headers, (_need_row(each, now) for each in states), spare=("SAMPLES", "SOURCE", "WITH"))
    else:
        remark("no needs are declared; try `cardwatch need AGENT PEER --skill ID`")
    if count := len({each.endpoint for each in others}):
        remark(f"called but not watched: {plural(count, 'endpoint')}; see `cardwatch needs --unwatched`")


def move_needs(
    peer: Annotated[str, argument("PEER", "The agent whose skill was renamed.", names=True)],
    skill: Annotated[str, argument("SKILL", "The id that the needs name now.")],
    to: Annotated[str, option("The new id (default: the one it was renamed to).", "--to", metavar="ID")] = "",
    as_json: AsJson = False,
) -> None:
    """Move the needs of a renamed skill to its new id. Their terms and samples go along."""
    with open_registry() as registry:
        to, agents = registry.needs.move(peer, skill, to)
    if as_json:
        say_json({"agent": agent, "peer": peer, "skill": to} for agent in agents)
    remark(f"moved the needs of {listing(agents)} from {skill} to {to}")
