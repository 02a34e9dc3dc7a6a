"""Commands that add, change, poll and list peers."""

from collections import Counter
from dataclasses import replace
from typing import Annotated

from cardwatch.errors import CardwatchError, Refused
from cardwatch.fields import NEW_PEER_SETTINGS, PEER_SETTINGS, Changes
from cardwatch.model import OWNED, PEER, Agent, parse_address
from cardwatch.text import plural
from cardwatch.times import format_duration
from cardwatch_tui.cli.base import AsJson, Names, Yes, argument, ask, at_a_terminal, open_registry, option
from cardwatch_tui.cli.fields import options_for
from cardwatch_tui.cli.output import complain, progress, remark, say, say_json, say_table
from cardwatch_tui.cli.startup import load_http_quickly
from cardwatch_tui.cli.views import agent_json, say_agents
from cardwatch_tui.steps import for_commands


@options_for(NEW_PEER_SETTINGS)
def add(
    address: Annotated[
        str, argument("ADDRESS", "A card URL, base URL, A2A or MCP endpoint, domain or e-mail address.")
    ],
    name: Annotated[str, option("Its local name (default: from the card).", "--name", metavar="NAME")] = "",
    *,
    changes: Changes,
    as_json: AsJson = False,
) -> None:
    """Find a peer's card, or an MCP server's tools, and watch it."""
    load_http_quickly()
    with open_registry() as registry:
        added = registry.peers.add(address, name, replace(registry.peers.default_settings(), **changes))
    agent = added.agent
    if as_json:
        say_json([agent_json(agent) | {"url": added.url}])
    else:
        facts = f"{agent.dialect} card, {plural(agent.skill_count, 'skill')}, {agent.trust}"
        if agent.dialect == "mcp":
            facts = f"MCP server, {plural(agent.skill_count, 'tool')}"
        say(f"watching {agent.name} every {format_duration(agent.settings.interval)} at {added.url} ({facts})")
    for note in filter(
        None, (*added.remarks, for_commands(agent.problem_note), added.offer and for_commands(added.offer))
    ):
        remark(f"note: {note}")
    if agent.alert_count:
        remark(f"note: it has {plural(agent.alert_count, 'open alert')}; see `cardwatch alerts`")


@options_for(PEER_SETTINGS)
def edit(
    name: Annotated[str, argument("NAME", "The peer's local name.", names=True)],
    address: Annotated[str, option("A new address; the history is kept.", "--address", metavar="ADDRESS")] = "",
    *,
    changes: Changes,
    as_json: AsJson = False,
) -> None:
    """Change a peer's address or settings. A list that is given replaces the old one, and '' clears it."""
    with open_registry() as registry:
        agent = registry.peers.change(name, changes, address=address)
        say_agents([agent], as_json)
    if address and (left_out := parse_address(address).remark):
        remark(f"note: {left_out}")
    if agent.settings.origin not in ("", parse_address(agent.address).origin):
        remark(f"note: its credentials stay with {agent.settings.origin}; give them again to move them")


def _say_polled(agents: list[Agent], as_json: bool) -> None:
    noteworthy = agents if as_json or len(agents) <= 20 else [a for a in agents if a.status != "ok" or a.alert_count]
    if noteworthy or as_json:
        say_agents(noteworthy, as_json)
    counts = Counter(agent.status for agent in agents)
    summary = ", ".join(f"{count:,} {status}" for status, count in counts.items())
    remark(summary or "nothing to poll; try `cardwatch add ADDRESS`")


def poll(
    names: Annotated[
        list[str] | None, argument("[NAME]...", "Which agents (default: all that are not paused).", names=True)
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Poll now, due or not, and read our own cards back."""
    load_http_quickly()
    with open_registry() as registry:
        chosen = registry.agents.named(names).values() if names else ()
        peers = [agent.name for agent in chosen if agent.kind == PEER]
        if peers or not names:
            registry.peers.poll(peers, lambda done, total: progress("polled", done, total))
        if owned := [agent.name for agent in chosen if agent.kind == OWNED] if names else registry.agents.owned_names():
            registry.owned.poll(owned)
        if not registry.engine().running:
            for channel in registry.notifications.deliver():
                complain(
                    f"{plural(channel.waiting, 'message')} could not be sent to {channel.display}: {channel.problem}"
                )
        agents = (
            sorted(registry.agents.named(names).values(), key=lambda a: a.urgency) if names else registry.agents.all()
        )
    _say_polled(agents, as_json)


def list_agents(
    label: Annotated[list[str] | None, option("Only the agents with this label.", "--label", metavar="LABEL")] = None,
    as_json: AsJson = False,
) -> None:
    """List the agents, worst first."""
    with open_registry() as registry:
        agents = [agent for agent in registry.agents.all() if not label or set(label) & set(agent.settings.labels)]
    if agents or as_json:
        say_agents(agents, as_json)
    else:
        remark(f"no agents{' with that label' if label else ''} in {registry.home.path}; try `cardwatch add ADDRESS`")


def search(
    words: Annotated[list[str], argument("WORDS...", "Each must start a word of the skill.")],
    limit: Annotated[int, option("The most skills to list (default 200).", "--limit", metavar="N")] = 200,
    as_json: AsJson = False,
) -> None:
    """Search the skills of all agents."""
    if limit < 1:
        raise CardwatchError("--limit takes a number above zero")
    with open_registry() as registry:
        hits = registry.agents.search(" ".join(words), limit)
        agents = registry.agents.named({hit.agent for hit in hits})
    if as_json:
        say_json(
            agent_json(agents[hit.agent])
            | {"skill": hit.id, "skill_name": hit.name, "description": hit.description, "extended": bool(hit.extended)}
            for hit in hits
        )
    elif hits:
        say_table(
            ("AGENT", "STATUS", "SKILL", "DESCRIPTION"),
            (
                (h.agent, agents[h.agent].status, h.id, f"(extended) {h.description}" if h.extended else h.description)
                for h in hits
            ),
            clip=True,
        )
    else:
        remark("no skill matches")
    if len(hits) == limit:
        remark(f"note: only the best {limit} are listed; raise --limit for more")


def _set_paused(names: list[str], paused: bool, as_json: bool) -> None:
    with open_registry() as registry:
        registry.peers.pause(names, paused=paused)
        say_agents(list(registry.agents.named(names).values()), as_json)


def pause(names: Names, as_json: AsJson = False) -> None:
    """Stop polling these peers."""
    _set_paused(names, True, as_json)


def resume(names: Names, as_json: AsJson = False) -> None:
    """Poll these peers again."""
    _set_paused(names, False, as_json)


def remove(names: Names, yes: Yes = False, as_json: AsJson = False) -> None:
    """Forget peers, or withdraw our own cards. A peer's history goes with it; a card's keys are kept."""
    with open_registry() as registry:
        owned = [name for name in dict.fromkeys(names) if registry.agents.get(name).kind == OWNED]
        if not yes and owned and not ask(f"Stop serving {', '.join(owned)}, and remove it from its targets?"):
            raise Refused(f"removing {', '.join(owned)} withdraws it from its targets; confirm with --yes")
        if not yes and not owned and at_a_terminal() and not ask(f"Forget {', '.join(names)}, with all history?"):
            raise CardwatchError("nothing was removed")
        registry.peers.remove([name for name in dict.fromkeys(names) if name not in owned])
        for name in owned:
            registry.owned.remove(name)
    if as_json:
        say_json({"name": name, "removed": True} for name in dict.fromkeys(names))
    remark(f"removed {', '.join(names)}")
