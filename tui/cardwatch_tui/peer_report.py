"""The report on peers, in the same words and files from the command and from the dashboard."""

import csv
import io
import re
from collections.abc import Sequence
from math import floor

from cardwatch.model import PeerReport
from cardwatch.text import markdown_text, visible
from cardwatch.times import DAY, HOUR, MINUTE, iso

HEADERS = ("Peer", "Uptime", "Watched", "Outages", "Down", "Breaks", "Without major", "Time to accept")
MEANINGS = (
    "Uptime is the share of the watched time in which the peer's card could be fetched, and its endpoint answered if "
    "that is probed. An outage is three or more failed polls in a row. A break is a revision with a breaking change; "
    "*without major* counts those that came without a new major version. "
    "Time to accept is the mean, over the breaks that were accepted."
)
_FORMULA_START = re.compile(r'(^|;)(?=[\s"]*[=+\-@＝＋－＠])')  # some spreadsheets split at a semicolon, even in quotes


def _duration(seconds: float) -> str:
    days, rest = divmod(round(seconds), DAY)
    parts = ((days, "d"), (rest // HOUR, "h"), (rest % HOUR // MINUTE, "m"), (rest % MINUTE, "s"))
    return " ".join([f"{count}{unit}" for count, unit in parts if count][:2]) or "0s"


def figures(peer: PeerReport) -> list[str]:
    """One for each header after the first."""
    # Rounded down, so that only a peer that was never down reads 100%.
    uptime = "unknown" if peer.uptime is None else f"{floor(round(peer.uptime * 100_000, 6)) / 1000:g}%"
    watched, down = _duration(peer.watched_seconds), _duration(peer.down_seconds)
    wait = "" if peer.seconds_to_accept is None else _duration(peer.seconds_to_accept)
    return [uptime, watched, str(peer.outages), down, str(peer.breaks), str(peer.breaks_without_major), wait]


def as_markdown(peers: Sequence[PeerReport], since: float, until: float) -> str:
    lines = [f"# Peers from {iso(since)} to {iso(until)}", "", f"| {' | '.join(HEADERS)} |"]
    lines.append("|---|" + "--:|" * (len(HEADERS) - 1))
    for peer in peers:
        name = visible(markdown_text(f"{peer.name} ({peer.title})" if peer.title else peer.name))
        lines.append(f"| {' | '.join([name, *figures(peer)])} |")
    return "\n".join([*lines, "", MEANINGS, ""])


def _csv_cell(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    return visible(_FORMULA_START.sub(r"\1'", value))


def as_csv(peers: Sequence[PeerReport]) -> str:
    rows = io.StringIO()
    writer = csv.writer(rows, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_csv_cell, peer) for peer in peers)
    return ",".join(PeerReport._fields) + "\n" + rows.getvalue()
