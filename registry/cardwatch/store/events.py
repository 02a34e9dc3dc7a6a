"""Everything that happened to an agent, with its time and its actor."""

from typing import NamedTuple

from cardwatch.cards.document import JsonObject
from cardwatch.store.agents import one_line
from cardwatch.store.database import Table
from cardwatch.store.spans import FOLD_WITHIN, KEPT_APART_IN_A_DAY
from cardwatch.times import DAY, iso

_ROWS_PRUNED_AT_ONCE = 500
_EXPIRY = {"events": "at", "spans": "ended", "watching": "ended", "breaks": "at"}
PUBLISHED = {
    "own": "first published",
    "publish": "published",
    "override": "published with an override",
    "rollback": "rolled back",
    "degrade": "degraded",
    "restore": "restored",
    "configure": "published with new settings",
    "timer": "updated on schedule",
    "sign": "signed again",
    "new key": "signed with a new key",
    "rotate key": "its key was rotated",
    "revoke key": "its key was revoked",
}
"""An event's words for each action that publishes one of our cards."""


class Event(NamedTuple):
    at: float
    agent_id: int | None  # None for an incident
    agent: str
    event: str
    actor: str  # empty where an older release did not store it
    summary: str
    note: str = ""
    level: str = ""
    alert_id: int | None = None
    from_revision: int | None = None
    to_revision: int | None = None
    times: int = 1  # above 1, it also stands for others of its kind in the hour that followed
    id: int | None = None

    def to_json(self) -> JsonObject:
        members = self._asdict() | {"at": iso(self.at)}
        del members["agent_id"]
        return members


class Events(Table):
    def append(self, *events: Event) -> None:
        rows = [each._replace(summary=one_line(each.summary, 300), note=one_line(each.note, 2000)) for each in events]
        self._db.insert_many("events", Event._fields, rows)

    def append_added(self, sequence: int, at: float, actor: str) -> None:
        """For each of the peers that were stored together, under this number of the sequence."""
        sql = """INSERT INTO events (at, agent_id, agent, event, actor, summary)
            SELECT ?, id, name, 'added', ?, 'added to the registry' FROM agents WHERE sequence = ?"""
        self._db.write(sql, at, actor, sequence)

    def append_or_fold(self, event: Event) -> None:
        """For what a peer can cause at every poll. After many of a kind in a day, one event stands for an hour's."""
        sql = """SELECT count(*), max(at), id FROM events
            WHERE agent = ? AND at > ? AND at < ? AND agent_id IS ? AND event = ? AND level = ?"""
        kind = event.agent_id, event.event, event.level
        ((count, latest, id_),) = self._db.rows(sql, event.agent, event.at - DAY, event.at + FOLD_WITHIN, *kind)
        if count < KEPT_APART_IN_A_DAY or event.at - latest >= FOLD_WITHIN:
            self.append(event)
        else:
            sql = "UPDATE events SET times = times + 1, to_revision = ? WHERE id = ?"
            self._db.write(sql, event.to_revision, id_)

    def newest(self, name: str | None, since: float, most: int | None = None) -> list[Event]:
        """Of one agent, or with no name of all."""
        sql = f"""SELECT {", ".join(Event._fields)} FROM events WHERE at >= ?1 {"AND agent = ?3" if name else ""}
            ORDER BY at DESC, id DESC LIMIT coalesce(?2, -1)"""
        return list(map(Event._make, self._db.rows(sql, since, most, *([name] if name else []))))

    def of_alerts(self, name: str, agent_id: int) -> list[Event]:
        """Each opening and end of one agent's alerts, newest first."""
        sql = f"""SELECT {", ".join(Event._fields)} FROM events
            WHERE agent = ? AND agent_id = ? AND event IN ('alert', 'recovery', 'closed') ORDER BY at DESC, id DESC"""
        return list(map(Event._make, self._db.rows(sql, name, agent_id)))

    def take_edit(self, agent_id: int) -> tuple[str, str] | None:
        """The address and stored settings that a peer had, if they were edited since this was last asked."""
        rows = self._db.write("DELETE FROM edits WHERE agent_id = ? RETURNING address, settings", agent_id)
        return rows[0] if rows else None

    def add_break(self, agent_id: int, at: float, *, without_major: bool) -> None:
        """The breaking alerts that one poll opened are one break."""
        self._db.write("INSERT OR IGNORE INTO breaks VALUES (?, ?, ?, NULL)", agent_id, at, without_major)

    def accept_break(self, agent_id: int, at: float, now: float) -> None:
        self._db.write("UPDATE breaks SET accepted_at = ? WHERE agent_id = ? AND at = ?", now, agent_id, at)

    def prune(self, before: float) -> None:
        """Forget what was over before this time, a few rows in each transaction."""
        for table, column in _EXPIRY.items():
            old = f"SELECT rowid FROM {table} WHERE {column} < ? LIMIT {_ROWS_PRUNED_AT_ONCE}"
            while ids := [str(row[0]) for row in self._db.rows(old, before)]:
                self._db.write(f"DELETE FROM {table} WHERE rowid IN ({', '.join(ids)}) AND {column} < ?", before)
