"""Commands that add, change, poll and list peers."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from cardwatch.errors import CardwatchError
from cardwatch.text import plural
from cardwatch.times import format_duration, parse_duration
from cardwatch_tui.cli.base import (
    PEERS,
    AsJson,
    Ca,
    Headers,
    Names,
    Yes,
    app,
    argument,
    ask,
    at_a_terminal,
    open_registry,
    option,
)
from cardwatch_tui.cli.output import complain, progress, remark, say, say_json, say_table

if TYPE_CHECKING:
    from cardwatch.store.settings import Settings

Every = Annotated[str | None, option("How often to poll (default 60s).", "--every", metavar="DURATION")]
Labels = Annotated[list[str] | None, option("A label to filter and route by.", "--label", metavar="LABEL")]
Cert = Annotated[str | None, option("A client certificate, in PEM.", "--cert", metavar="FILE")]
Key = Annotated[str | None, option("Its private key, unless that is in the same file.", "--key", metavar="FILE")]
Jwks = Annotated[str | None, option("The only keys that may sign this peer's card.", "--jwks", metavar="FILE_OR_URL")]
RequireSignature = Annotated[
    bool | None, option("Alert unless the card is signed.", "--require-signature/--allow-unsigned")
]
A2aVersion = Annotated[
    str | None, option("The A2A-Version to ask for (default 1.0).", "--a2a-version", metavar="VERSION")
]
Ignore = Annotated[
    list[str] | None, option("Ignore changes at this path; * matches one step.", "--ignore", metavar="PATH")
]
Levels = Annotated[
    list[str] | None, option("Give a rule another level for this peer.", "--level", metavar="RULE=LEVEL")
]


def with_options(settings: "Settings", **options: Any) -> "Settings":
    """The settings with each option that was given. An empty value clears a list."""
    from cardwatch.operations.peer_settings import parse_headers, parse_levels

    readers: dict[str, Any] = {"interval": parse_duration, "headers": parse_headers, "levels": parse_levels}
    given: dict[str, Any] = {
        name: tuple(filter(None, value)) if isinstance(value, list) else value
        for name, value in options.items()
        if value is not None
    }
    return replace(
        settings, **{name: readers[name](value) if name in readers else value for name, value in given.items()}
    )


@app.command(rich_help_panel=PEERS)
def add(
    address: Annotated[str, argument("ADDRESS", "A card URL, base URL, RPC endpoint, domain or e-mail address.")],
    name: Annotated[str, option("Its local name (default: from the card).", "--name", metavar="NAME")] = "",
    every: Every = None,
    label: Labels = None,
    ca: Ca = None,
    header: Headers = None,
    cert: Cert = None,
    key: Key = None,
    jwks: Jwks = None,
    require_signature: RequireSignature = None,
    a2a_version: A2aVersion = None,
    ignore: Ignore = None,
    level: Levels = None,
    as_json: AsJson = False,
) -> None:
    """Find a peer's card and watch it."""
    from cardwatch_tui.cli.views import agent_json

    with open_registry() as registry:
        settings = with_options(
            registry.peers.default_settings(),
            interval=every,
            labels=label,
            ca=ca,
            headers=header,
            cert=cert,
            key=key,
            jwks=jwks,
            require_signature=require_signature,
            a2a_version=a2a_version,
            ignore=ignore,
            levels=level,
        )
        added = registry.peers.add(address, name, settings)
    agent = added.agent
    if as_json:
        say_json([agent_json(agent) | {"url": added.url}])
    else:
        facts = f"{agent.dialect} card, {plural(agent.skill_count, 'skill')}, {agent.trust}"
        say(f"watching {agent.name} every {format_duration(settings.interval)} at {added.url} ({facts})")
    for note in filter(None, (*added.remarks, agent.problem)):
        remark(f"note: {note}")
    if agent.alert_count:
        remark(f"note: it has {plural(agent.alert_count, 'open alert')}; see `cardwatch alerts`")


@app.command(rich_help_panel=PEERS)
def edit(
    name: Annotated[str, argument("NAME", "The peer's local name.", names=True)],
    address: Annotated[str, option("A new address; the history is kept.", "--address", metavar="ADDRESS")] = "",
    every: Every = None,
    label: Labels = None,
    ca: Ca = None,
    header: Headers = None,
    cert: Cert = None,
    key: Key = None,
    jwks: Jwks = None,
    require_signature: RequireSignature = None,
    a2a_version: A2aVersion = None,
    ignore: Ignore = None,
    level: Levels = None,
    needs_complete: Annotated[
        bool | None, option("Mute breaks that hit no declared need.", "--needs-complete/--needs-incomplete")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Change a peer's address or settings. A list that is given replaces the old one, and '' clears it."""
    from cardwatch.net.addresses import parse_address
    from cardwatch_tui.cli.views import say_agents

    with open_registry() as registry:
        settings = with_options(
            registry.agents.get(name).settings,
            interval=every,
            labels=label,
            ca=ca,
            headers=header,
            cert=cert,
            key=key,
            jwks=jwks,
            require_signature=require_signature,
            a2a_version=a2a_version,
            ignore=ignore,
            levels=level,
            needs_complete=needs_complete,
            origin="" if header or cert else None,
        )
        agent = registry.peers.edit(name, address=address, settings=settings)
        say_agents([registry.agents.get(name)], as_json)
    if agent.settings.origin not in ("", parse_address(agent.address).origin):
        remark(f"note: its credentials stay with {agent.settings.origin}; give --header again to move them")


@app.command(rich_help_panel=PEERS)
def poll(
    names: Annotated[
        list[str] | None, argument("[NAME]...", "Which agents (default: all that are not paused).", names=True)
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Poll now, due or not, and read our own cards back."""
    from collections import Counter

    from cardwatch.store.agents import OWNED, PEER
    from cardwatch_tui.cli.views import say_agents

    with open_registry() as registry:
        chosen = registry.agents.named(names).values() if names else ()
        peers = [agent.name for agent in chosen if agent.kind == PEER]
        if peers or not names:
            registry.peers.poll(peers, lambda done, total: progress("polled", done, total))
        if owned := [agent.name for agent in chosen if agent.kind == OWNED] if names else registry.agents.owned_names():
            registry.owned.tend(owned)
        if not registry.engine().running:
            for channel in registry.notifications.deliver():
                complain(
                    f"{plural(channel.waiting, 'message')} could not be sent to {channel.display}: {channel.problem}"
                )
        agents = (
            sorted(registry.agents.named(names).values(), key=lambda a: a.urgency) if names else registry.agents.all()
        )
    noteworthy = agents if as_json or len(agents) <= 20 else [a for a in agents if a.status != "ok" or a.alert_count]
    if noteworthy or as_json:
        say_agents(noteworthy, as_json)
    counts = Counter(agent.status for agent in agents)
    remark(
        ", ".join(f"{count:,} {status}" for status, count in counts.items())
        or "nothing to poll; try `cardwatch add ADDRESS`"
    )


@app.command("list", rich_help_panel=PEERS)
def list_agents(label: Labels = None, as_json: AsJson = False) -> None:
    """List the agents, worst first."""
    from cardwatch_tui.cli.views import say_agents

    with open_registry() as registry:
        agents = [agent for agent in registry.agents.all() if not label or set(label) & set(agent.settings.labels)]
    if agents or as_json:
        say_agents(agents, as_json)
    else:
        remark(f"no agents{' with that label' if label else ''} in {registry.home.path}; try `cardwatch add ADDRESS`")


@app.command(rich_help_panel=PEERS)
def search(
    words: Annotated[list[str], argument("WORDS...", "Each must start a word of the skill.")],
    limit: Annotated[int, option("The most skills to list (default 200).", "--limit", metavar="N")] = 200,
    as_json: AsJson = False,
) -> None:
    """Search the skills of all agents."""
    from cardwatch_tui.cli.views import agent_json

    with open_registry() as registry:
        hits = registry.agents.search(" ".join(words), limit)
        agents = registry.agents.named({hit.agent for hit in hits})
    if as_json:
        say_json(
            agent_json(agents[hit.agent]) | {"skill": hit.id, "skill_name": hit.name, "description": hit.description}
            for hit in hits
        )
    elif hits:
        say_table(
            ("AGENT", "STATUS", "SKILL", "DESCRIPTION"),
            ((h.agent, agents[h.agent].status, h.id, h.description) for h in hits),
            clip=True,
        )
    else:
        remark("no skill matches")
    if len(hits) == limit:
        remark(f"note: only the best {limit} are listed; raise --limit for more")


def _set_paused(names: list[str], paused: bool, as_json: bool) -> None:
    from cardwatch_tui.cli.views import say_agents

    with open_registry() as registry:
        registry.peers.pause(names, paused=paused)
        say_agents(list(registry.agents.named(names).values()), as_json)


@app.command(rich_help_panel=PEERS)
def pause(names: Names, as_json: AsJson = False) -> None:
    """Stop polling these peers."""
    _set_paused(names, True, as_json)


@app.command(rich_help_panel=PEERS)
def resume(names: Names, as_json: AsJson = False) -> None:
    """Poll these peers again."""
    _set_paused(names, False, as_json)


@app.command(rich_help_panel=PEERS)
def remove(names: Names, yes: Yes = False, as_json: AsJson = False) -> None:
    """Forget peers with their history, or withdraw our own cards (their keys are kept)."""
    from cardwatch.errors import Refused
    from cardwatch.store.agents import OWNED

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
