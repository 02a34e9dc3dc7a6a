"""Alerts. One row stands for one rule at one path of one agent, however often it closes and reopens."""

import json
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cardwatch.cards.digests import digest_of_value
from cardwatch.cards.document import JsonObject
from cardwatch.changes.change import Change
from cardwatch.changes.rules import Level
from cardwatch.store.database import Table, load_fields
from cardwatch.times import iso

_PLAIN = (
    *("from_revision", "to_revision", "incident_id", "opened_at", "closed_at", "outcome", "acknowledged_at"),
    *("snoozed_until", "due", "note", "muted", "undone", "flapping", "calm_at", "dedup_key"),
)
_SELECT = f"""SELECT alerts.id, agent_id, coalesce(name, ''), change, affects, notes, episode, {", ".join(_PLAIN)},
    sent_to
    FROM alerts LEFT JOIN agents ON agents.id = agent_id"""
_OPEN = "closed_at IS NULL"
_AWAKE = "coalesce(snoozed_until, 0) <= ?"
_LISTED = "(SELECT value FROM json_each(?))"
_LEVELS = tuple(Level)
ACCEPTED, UNDONE, REPLACED, REASSESSED = "accepted", "undone", "replaced", "reassessed"
"""How an alert closed: a person accepted it, the peer undid it, another alert stands for it, or the rules changed."""
REMOVED = "removed"  # with its agent
CLOSED_KEPT = 500


class Episode(NamedTuple):
    """An alert's recent turns: each time that it opened, took another value or ceased to be true."""

    turns: int = 0
    last_turn: float = 0
    values: tuple[str, ...] = ()  # digests of the values that it has had
    repeats: int = 0  # the turns since the last one that brought a new value
    surprises: int = 0  # the new values that were sent although it was flapping
    told: str = ""  # the digest of the value that was last sent
    hit: tuple[str, ...] = ()  # our agents that it has hit


@dataclass(slots=True)
class Alert:
    id: int
    agent_id: int | None  # None for an incident
    agent: str
    change: Change
    affects: list[str] = field(default_factory=list)  # our agents that it hits
    notes: JsonObject = field(default_factory=dict)  # `remarks` and `failing_samples`
    episode: Episode = field(default_factory=Episode)
    from_revision: int | None = None
    to_revision: int | None = None
    incident_id: int | None = None
    opened_at: float = 0
    closed_at: float | None = None
    outcome: str = ""
    acknowledged_at: float | None = None
    snoozed_until: float | None = None
    due: float | None = None  # when a withdrawal overstays
    note: str = ""
    muted: bool = False
    undone: bool = False  # no longer true, but still listed
    flapping: bool = False
    calm_at: float | None = None  # when it stops flapping, unless it turns again; or when its held message is sent
    dedup_key: str = field(default_factory=lambda: f"cardwatch-{uuid.uuid4().hex}")  # the same until it is over
    sent_to: list[int] | None = field(default_factory=list)  # channels; None where an older release did not store them

    def state(self, now: float) -> str:
        if self.closed_at is not None:
            return self.outcome
        states = {
            "snoozed": (self.snoozed_until or 0) > now,
            "flapping": self.flapping,
            "undone": self.undone,
            "acknowledged": self.acknowledged_at,
            "muted": self.muted,
        }
        return next((state for state, holds in states.items() if holds), "open")

    def to_json(self, now: float) -> JsonObject:
        return {
            "id": self.id,
            "dedup_key": self.dedup_key,
            "agent": self.agent,
            **self.change.to_json(),
            "affects": self.affects,
            "state": self.state(now),
            "opened_at": iso(self.opened_at),
            "from_revision": self.from_revision,
            "to_revision": self.to_revision,
            "note": self.note,
            "remarks": self.notes.get("remarks", []),
            "failing_samples": self.notes.get("failing_samples", []),
        }


def _key(change: Change) -> str:
    return digest_of_value(change.key, 32)


def _alert(id_: int, agent_id: int, name: str, change: str, affects: str, notes: str, turns: str, *plain: Any) -> Alert:
    found, episode = Change.from_json(json.loads(change)), Episode(**load_fields(turns))
    columns = (*plain[:-1], json.loads(plain[-1]))  # the last is `sent_to`
    return Alert(id_, agent_id, name, found, json.loads(affects), json.loads(notes), episode, *columns)


class Alerts(Table):
    def _select(self, where: str, *parameters: object) -> list[Alert]:
        return [_alert(*row) for row in self._db.rows(f"{_SELECT} WHERE {where}", *parameters)]

    def by_id(self, id_: int) -> Alert | None:
        return next(iter(self._select("alerts.id = ?", id_)), None)

    def by_ids(self, ids: Sequence[int]) -> list[Alert]:
        return self._select(f"alerts.id IN {_LISTED}", json.dumps(ids))

    def find(self, agent_id: int, change: Change) -> Alert | None:
        return next(iter(self._select("agent_id = ? AND key = ?", agent_id, _key(change))), None)

    def open_for(self, agent_id: int | None) -> list[Alert]:
        return self._select(f"agent_id IS ? AND {_OPEN}", agent_id)

    def inbox(self, now: float, *, everything: bool = False) -> list[Alert]:
        """Worst first. Within a level, what hits our agents and is unseen leads. An incident stands for its members."""
        order = """ORDER BY closed_at IS NOT NULL, muted, rank, affects = '[]', acknowledged_at IS NOT NULL,
            opened_at DESC, alerts.id"""
        if everything:
            return self._select(f"incident_id IS NULL {order}")
        return self._select(f"{_OPEN} AND incident_id IS NULL AND {_AWAKE} {order}", now)

    def counts(self, now: float) -> dict[Level, int]:
        sql = f"SELECT rank, count(*) FROM alerts WHERE {_OPEN} AND incident_id IS NULL AND {_AWAKE} GROUP BY rank"
        return {_LEVELS[rank]: count for rank, count in self._db.rows(sql, now)}

    def members(self, incident_id: int, most: int | None = None) -> list[Alert]:
        return self._select(f"incident_id = ? AND {_OPEN} LIMIT coalesce(?, -1)", incident_id, most)

    def member_count(self, incident_id: int) -> int:
        return int(self._db.value(f"SELECT count(*) FROM alerts WHERE incident_id = ? AND {_OPEN}", incident_id))

    def timed_out(self, now: float, most: int) -> list[Alert]:
        due = f"SELECT id FROM alerts WHERE due <= ?1 AND {_OPEN}"
        calm = f"SELECT id FROM alerts WHERE calm_at <= ?1 AND {_OPEN}"
        return self._select(f"alerts.id IN ({due} UNION ALL {calm} LIMIT ?2)", now, most)

    def first_break(self, agent_id: int, revision: int | None) -> float | None:
        """When the first of a revision's open breaking alerts opened."""
        sql = f"SELECT min(opened_at) FROM alerts WHERE agent_id = ? AND to_revision = ? AND rank = ? AND {_OPEN}"
        at: float | None = self._db.value(sql, agent_id, revision, Level.BREAKING.rank)
        return at

    def turnover(self, agent_id: int, since: float) -> dict[str, tuple[int, int]]:
        """By rule, of the alerts opened since then: in how many polls they opened, and how many are over again."""
        sql = """SELECT rule, count(DISTINCT opened_at), sum(undone OR closed_at IS NOT NULL)
            FROM alerts WHERE agent_id = ? AND opened_at > ? AND outcome != ? GROUP BY rule"""
        return {rule: (polls, over) for rule, polls, over in self._db.rows(sql, agent_id, since, ACCEPTED)}

    def restless_skills(self, agent_id: int, since: float, polls: int) -> set[tuple[str, str]]:
        """Each rule and skill for which alerts opened in at least so many polls since then."""
        sql = """SELECT rule, json_extract(change, '$.skills[0]') AS skill
            FROM alerts WHERE agent_id = ? AND opened_at > ? AND outcome != ?
            GROUP BY rule, skill HAVING count(DISTINCT opened_at) >= ?"""
        return set(self._db.rows(sql, agent_id, since, ACCEPTED, polls))

    def alerted_skills(self, agent_id: int, rule: str, since: float) -> set[str]:
        """The skills for which an alert of this rule opened since then."""
        sql = "SELECT change FROM alerts WHERE agent_id = ? AND rule = ? AND opened_at > ? AND outcome != ?"
        rows = self._db.rows(sql, agent_id, rule, since, ACCEPTED)
        return {skill for (change,) in rows for skill in json.loads(change).get("skills", ())}

    def prune(self, agent_id: int) -> None:
        self._db.write(
            f"""DELETE FROM alerts WHERE id IN (
                SELECT id FROM alerts WHERE agent_id = ? AND NOT {_OPEN} AND outcome != ?
                ORDER BY closed_at DESC LIMIT -1 OFFSET ?
            )""",
            *(agent_id, ACCEPTED, CLOSED_KEPT),
        )

    def save(self, alert: Alert) -> None:
        values = {
            "rule": alert.change.rule,
            "rank": alert.change.level.rank,
            "change": json.dumps(alert.change.to_json()),
            "affects": json.dumps(alert.affects),
            "notes": json.dumps(alert.notes),
            "episode": json.dumps(alert.episode._asdict()),
            "sent_to": json.dumps(alert.sent_to),
            **{column: getattr(alert, column) for column in _PLAIN},
        }
        if alert.id:
            self._db.update("alerts", "id", alert.id, values)
        else:
            alert.id = self._db.insert("alerts", {"agent_id": alert.agent_id, "key": _key(alert.change), **values})

    def save_answers(self, alerts: Iterable[Alert]) -> None:
        sql = "UPDATE alerts SET acknowledged_at = ?, snoozed_until = ?, note = ? WHERE id = ?"
        self._db.write_many(sql, [(each.acknowledged_at, each.snoozed_until, each.note, each.id) for each in alerts])

    def mark_sent(self, alerts: Iterable[Alert], channel_id: int) -> None:
        rows = []
        for alert in alerts:
            if alert.sent_to is not None and channel_id not in alert.sent_to:
                alert.sent_to = [*alert.sent_to, channel_id]
                rows.append((json.dumps(alert.sent_to), alert.id))
        self._db.write_many("UPDATE alerts SET sent_to = ? WHERE id = ?", rows)

    def standing(self, agent_id: int) -> tuple[int, int | None, bool]:
        """An agent's open alerts: how many, the worst rank, and whether one says that its limits are lowered."""
        sql = f"""SELECT count(*), min(rank), total(rule = 'limit-lowered' AND NOT undone) > 0
            FROM alerts WHERE agent_id = ? AND {_OPEN}"""
        count, worst, throttled = self._db.rows(sql, agent_id)[0]
        return count, worst, bool(throttled)
