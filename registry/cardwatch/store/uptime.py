"""Uptime, outages and breaks over a period. Only time that something was watching counts."""

import json
import sqlite3
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cardwatch.errors import StoreError
from cardwatch.store.database import Table
from cardwatch.store.spans import ACTIVE, DEGRADED, DOWN

if TYPE_CHECKING:
    import sqlite_utils

UP, UNWATCHED = "up", "not watched"
_WATCHING = "SELECT began, ended FROM watching WHERE ended >= ? ORDER BY began"
_SPANS = """SELECT agent_id, state, began, coalesce(ended, ?2), idle, outages FROM spans
    WHERE coalesce(ended, ?2) >= ?1 AND began <= ?2"""
_CHOSEN = "IN (SELECT value FROM json_each(?3))"
_BREAKS = """SELECT name, title, id, count(at) AS breaks, total(without_major) AS without_major,
        count(accepted_at) AS accepted, avg(accepted_at - at) AS seconds_to_accept
    FROM agents LEFT JOIN breaks ON agent_id = id AND at BETWEEN ?1 AND ?2 WHERE kind = 'peer'"""


class Span(NamedTuple):
    agent_id: int
    state: str
    began: float
    ended: float
    idle: float
    outages: int


class PeerReport(NamedTuple):
    name: str
    title: str  # as its card gives it
    uptime: float | None  # from 0 to 1; None if it was never watched in the period
    outages: int
    watched_seconds: float
    down_seconds: float
    degraded_seconds: float
    breaks: int
    breaks_without_major: int
    breaks_accepted: int
    seconds_to_accept: float | None  # the mean


class Watched:
    """The time that was watched, ready to be measured between any two moments."""

    def __init__(self, spans: Sequence[tuple[float, float]]) -> None:
        """By their beginnings. They overlap where the clock was set back."""
        reached = accumulate((ended for _, ended in spans), max, initial=0.0)
        self._starts = [max(began, end) for (began, _), end in zip(spans, reached, strict=False)]
        self._lengths = [max(ended - start, 0) for (_, ended), start in zip(spans, self._starts, strict=True)]
        self._totals = [0.0, *accumulate(self._lengths)]

    def _up_to(self, moment: float) -> float:
        at = bisect_right(self._starts, moment) - 1
        return 0 if at < 0 else self._totals[at] + min(moment - self._starts[at], self._lengths[at])

    def seconds(self, span: Span, since: float, until: float) -> float:
        began, ended = max(span.began, since), min(span.ended, until)
        if ended <= began:
            return 0
        return (self._up_to(ended) - self._up_to(began)) * max(1 - span.idle / (span.ended - span.began), 0)


def _state(spans: Iterable[Span], watched: Watched, since: float, until: float) -> str:
    """The worst that was seen. A slice counts as up only if most of it was watched."""
    seconds: dict[str, float] = defaultdict(float)
    for span in spans:
        seconds[span.state] += watched.seconds(span, since, until)
    worst = next((state for state in (DOWN, DEGRADED) if seconds[state]), None)
    return worst or (UP if seconds[ACTIVE] >= (until - since) / 2 else UNWATCHED)


class Uptime(Table):
    def strip(self, agent_id: int, since: float, until: float, slices: int) -> list[str]:
        """The state of a peer in each equal slice of the period, oldest first."""
        watched = Watched(self._db.rows(_WATCHING, since))
        spans = list(map(Span._make, self._db.rows(f"{_SPANS} AND agent_id = ?3", since, until, agent_id)))
        edges = [since + (until - since) * at / slices for at in range(slices + 1)]
        return [_state(spans, watched, *each) for each in pairwise(edges)]

    @contextmanager
    def _snapshot(self) -> Iterator["sqlite_utils.Database"]:
        """A connection of its own that cannot write, so that all of a report is about one moment."""
        import sqlite_utils

        path = self._db.path.absolute()
        self._db.rows("SELECT 1")  # this opens the log, unless the disk cannot be written
        options = "mode=ro" if Path(f"{path}-wal").exists() else "mode=ro&immutable=1"
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?{options}", uri=True)) as connection:
                database = sqlite_utils.Database(connection, execute_plugins=False)
                connection.execute("BEGIN")
                yield database
        except sqlite3.Error as error:
            raise StoreError(f"cannot read the registry {path}: {error}") from None

    def report(self, ids: Sequence[int], since: float, until: float) -> list[PeerReport]:
        """Of these peers, or with none of all, by name."""
        values = [since, until, *([json.dumps(ids)] if ids else [])]
        spans, peers = (f"{_SPANS} AND agent_id {_CHOSEN}", f"{_BREAKS} AND id {_CHOSEN}") if ids else (_SPANS, _BREAKS)
        seconds: dict[tuple[int, str], float] = defaultdict(float)
        outages: Counter[int] = Counter()
        with self._snapshot() as database:
            watched = Watched(database.execute(_WATCHING, [since]).fetchall())
            for span in map(Span._make, database.execute(spans, values)):
                seconds[span.agent_id, span.state] += watched.seconds(span, since, until)
                outages[span.agent_id] += span.outages
            rows = list(database.query(f"{peers} GROUP BY id ORDER BY name", values))
        found = []
        for row in rows:
            active, down, degraded = (seconds[row["id"], state] for state in (ACTIVE, DOWN, DEGRADED))
            uptime = max(1 - down / active, 0) if active else None
            times = (round(active, 3), round(down, 3), round(degraded, 3))
            wait = row["seconds_to_accept"] and round(row["seconds_to_accept"], 3)
            breaks = row["breaks"], int(row["without_major"]), row["accepted"], wait
            found.append(PeerReport(row["name"], row["title"], uptime, outages[row["id"]], *times, *breaks))
        return found
