"""The timeline and reports."""

import csv
import sys
from collections.abc import Iterator, Sequence
from enum import StrEnum
from math import floor
from typing import Annotated

from cardwatch.errors import CardwatchError
from cardwatch.model import Event, PeerReport
from cardwatch.text import markdown_text, visible
from cardwatch.times import DAY, HOUR, MINUTE, iso, parse_duration
from cardwatch_tui.cli.base import AsJson, argument, open_registry, option
from cardwatch_tui.cli.output import remark, say, say_json, say_table

_HEADERS = ("Peer", "Uptime", "Watched", "Outages", "Down", "Breaks", "Without major", "Time to accept")
_FORMULA_MARKS = tuple("=+-@＝＋－＠")
_MEANINGS = (
    "Uptime is the share of the watched time in which the peer's card could be fetched, and its endpoint answered if "
    "that is probed. An outage is three or more failed polls in a row. A break is a revision with a breaking change; "
    "*without major* counts those that came without a new major version. "
    "Time to accept is the mean, over the breaks that were accepted."
)


class Format(StrEnum):
    MARKDOWN = "markdown"
    CSV = "csv"


def _told(event: Event) -> str:
    times = f" (and {event.times - 1:,} more within the hour)" if event.times > 1 else ""
    return event.summary + times + (f"; note: {event.note}" if event.note else "")


def timeline(
    name: Annotated[str, argument("[NAME]", "Only this agent, which may have been removed.", names=True)] = "",
    since: Annotated[str, option("How far back, such as 24h. By default, all that is kept.", metavar="TIME")] = "",
    as_json: AsJson = False,
) -> None:
    """List what happened and who did it, newest first."""
    with open_registry() as registry:
        events = registry.record.timeline(name, parse_duration(since) if since else None)
    if as_json:
        say_json(event.to_json() for event in events)
    elif events:
        rows = ((iso(e.at), e.agent or "incident", e.event, e.actor, _told(e)) for e in events)
        say_table(("AT", "AGENT", "EVENT", "ACTOR", "SUMMARY"), rows, clip=True)
    else:
        remark(f"nothing happened in the last {since}" if since else "nothing has happened yet")


def _duration(seconds: float) -> str:
    days, rest = divmod(round(seconds), DAY)
    parts = ((days, "d"), (rest // HOUR, "h"), (rest % HOUR // MINUTE, "m"), (rest % MINUTE, "s"))
    return " ".join([f"{count}{unit}" for count, unit in parts if count][:2]) or "0s"


def _cells(peer: PeerReport) -> list[str]:
    # Rounded down, so that only a peer that was never down reads 100%.
    uptime = "unknown" if peer.uptime is None else f"{floor(round(peer.uptime * 100_000, 6)) / 1000:g}%"
    watched, down = _duration(peer.watched_seconds), _duration(peer.down_seconds)
    wait = "" if peer.seconds_to_accept is None else _duration(peer.seconds_to_accept)
    return [uptime, watched, str(peer.outages), down, str(peer.breaks), str(peer.breaks_without_major), wait]


def _markdown(peers: Sequence[PeerReport], since: float, until: float) -> Iterator[str]:
    yield from (f"# Peers from {iso(since)} to {iso(until)}", "")
    yield f"| {' | '.join(_HEADERS)} |"
    yield "|---|" + "--:|" * (len(_HEADERS) - 1)
    for peer in peers:
        name = markdown_text(f"{peer.name} ({peer.title})" if peer.title else peer.name)
        yield f"| {' | '.join([name, *_cells(peer)])} |"
    yield from ("", _MEANINGS)


def _csv_cell(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    return visible(f"'{value}" if value.lstrip().startswith(_FORMULA_MARKS) else value)


def _say_csv(peers: Sequence[PeerReport]) -> None:
    # Quoting all text keeps it in one cell where a spreadsheet also splits at semicolons.
    writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    sys.stdout.write(",".join(PeerReport._fields) + "\n")
    writer.writerows(map(_csv_cell, peer) for peer in peers)


def report(
    names: Annotated[list[str] | None, argument("[NAME...]", "Only these peers.", names=True)] = None,
    since: Annotated[str, option("How far back. The default is 30d.", metavar="TIME")] = "30d",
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
        _say_csv(peers)
    elif form == Format.MARKDOWN:
        for line in _markdown(peers, now - seconds, now):
            say(line)
    elif peers:
        say_table([header.upper() for header in _HEADERS], ([peer.name, *_cells(peer)] for peer in peers))
    else:
        remark("no peers are watched yet")
