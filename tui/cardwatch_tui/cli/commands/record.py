"""The timeline and reports."""

import sys
from enum import StrEnum
from typing import Annotated

from cardwatch.errors import CardwatchError
from cardwatch.model import Event
from cardwatch.times import iso, parse_duration
from cardwatch_tui.cli.base import AsJson, argument, open_registry, option
from cardwatch_tui.cli.output import remark, say_json, say_table
from cardwatch_tui.peer_report import HEADERS, as_csv, as_markdown, figures

_GLANCE = 200  # events, for a person who names no period


class Format(StrEnum):
    MARKDOWN = "markdown"
    CSV = "csv"


def _told(event: Event) -> str:
    times = f" (and {event.times - 1:,} more within the hour)" if event.times > 1 else ""
    return event.summary + times + (f"; note: {event.note}" if event.note else "")


def timeline(
    name: Annotated[str, argument("[NAME]", "Only this agent, which may have been removed.", names=True)] = "",
    since: Annotated[
        str,
        option(
            "How far back, such as 24h (default: all, or 200 events on a terminal).",
            metavar="DURATION",
        ),
    ] = "",
    as_json: AsJson = False,
) -> None:
    """List what happened and who did it, newest first."""
    glance = sys.stdout.isatty() and not (since or as_json)
    with open_registry() as registry:
        if glance:
            events = registry.record.timeline(name, most=_GLANCE)
        else:
            events = registry.record.timeline(name, parse_duration(since) if since else None)
    if as_json:
        say_json(event.to_json() for event in events)
    elif events:
        rows = ((iso(e.at), e.agent or "incident", e.event, e.actor, _told(e)) for e in events)
        say_table(("AT", "AGENT", "EVENT", "ACTOR", "SUMMARY"), rows)
        if glance and len(events) == _GLANCE:
            remark(f"note: these are the newest {_GLANCE}; for more, give --since or use a pipe")
    else:
        remark(f"nothing happened in the last {since}" if since else "nothing has happened yet")


def report(
    names: Annotated[list[str] | None, argument("[NAME...]", "Only these peers.", names=True)] = None,
    since: Annotated[str, option("How far back. The default is 30d.", metavar="DURATION")] = "30d",
    form: Annotated[Format | None, option("Write Markdown or CSV in place of a table.", "--format")] = None,
    as_json: AsJson = False,
) -> None:
    """Give each peer's uptime, outages, breaks and time to accept."""
    if form and as_json:
        raise CardwatchError("--json and --format are two forms of output; give only one")
    seconds = parse_duration(since)
    with open_registry() as registry:
        peers, now = registry.record.report(names or (), seconds), registry.now()
    if as_json:
        say_json(peer._asdict() for peer in peers)
    elif form == Format.CSV:
        sys.stdout.write(as_csv(peers))
    elif form == Format.MARKDOWN:
        sys.stdout.write(as_markdown(peers, now - seconds, now))
    elif peers:
        rows = ([peer.name, *figures(peer)] for peer in peers)
        say_table([header.upper() for header in HEADERS], rows, spare=("WITHOUT MAJOR", "DOWN"))
    else:
        remark("no peers are watched yet")
