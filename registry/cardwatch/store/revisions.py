"""Each stored body of a card, byte for byte, with the schemas it referred to at that time."""

import json
from enum import IntEnum
from typing import NamedTuple

from cardwatch.cards.document import JsonObject
from cardwatch.cards.notices import with_notice
from cardwatch.cards.reader import read_card
from cardwatch.changes.extended import Extended, with_extended
from cardwatch.changes.rules import Level
from cardwatch.changes.snapshot import EXTENDED_SOURCE, Snapshot
from cardwatch.store.agents import one_line
from cardwatch.store.database import Table
from cardwatch.trust.verdict import Verdict


class Retention(IntEnum):
    """How long a revision is kept once no alert refers to it."""

    ALWAYS = 0  # a first or an accepted one, or one of our own
    CHURN = 1  # it brought nothing new, or the card was changing all the time
    ORDINARY = 2


NEWEST_KEPT = {Retention.CHURN: 20, Retention.ORDINARY: 500}
_HISTORY = "SELECT number, seen_at, version, level, summary FROM revisions WHERE agent_id = ?"


class Revision(NamedTuple):
    number: int
    seen_at: float
    version: str
    level: str  # of the step from the revision before; empty for the first
    summary: str


class Recent(NamedTuple):
    number: int
    seen_at: float
    identity: str


def _extended(body: bytes, left_out: list[str], withdrawn: list[str], verdict: JsonObject | None = None) -> Extended:
    return Extended(body, tuple(left_out), tuple(withdrawn), Verdict.from_json(verdict or {}))


class Revisions(Table):
    def add(
        self,
        agent_id: int,
        snapshot: Snapshot,
        seen_at: float,
        level: Level | None,
        summary: str,
        identity: str = "",
        retention: Retention = Retention.ALWAYS,
    ) -> int:
        with self._db.transaction():
            number: int = self._db.value(
                "SELECT coalesce(max(number), 0) + 1 FROM revisions WHERE agent_id = ?", agent_id
            )
            values = {
                "agent_id": agent_id,
                "number": number,
                "seen_at": seen_at,
                "version": one_line(snapshot.card.version, 60),
                "level": level.value if level else "",
                "summary": one_line(summary, 300),
                "identity": identity,
                "retention": retention,
                "url": snapshot.url,
                "redirected_to": snapshot.redirected_to,
                "notice": snapshot.notice,
                "verdict": json.dumps(snapshot.verdict.to_json()),
                "body": snapshot.body,
                "documents": json.dumps(snapshot.documents),
                "source": snapshot.source,
            }
            if extended := snapshot.extended:
                verdict = (extended.verdict or Verdict()).to_json()
                values |= {
                    "extended": extended.body,
                    "unconfirmed": json.dumps([extended.left_out, extended.still_withdrawn, verdict]),
                }
            self._db.insert("revisions", values)
        return number

    def load(self, agent_id: int, number: int) -> Snapshot | None:
        sql = """SELECT body, url, documents, verdict, redirected_to, notice, source, extended, unconfirmed
            FROM revisions WHERE agent_id = ? AND number = ?"""
        for row in self._db.rows(sql, agent_id, number):
            body, url, documents, verdict, redirected_to, notice, source, extended_body, unconfirmed = row
            extended = _extended(extended_body, *json.loads(unconfirmed)) if source == EXTENDED_SOURCE else None
            card = with_extended(with_notice(read_card(body), notice), extended)
            checked = Verdict.from_json(json.loads(verdict))
            return Snapshot(card, body, url, json.loads(documents), checked, redirected_to, notice, source, extended)
        return None

    def body(self, agent_id: int, number: int) -> bytes:
        return self._db.value("SELECT body FROM revisions WHERE agent_id = ? AND number = ?", agent_id, number) or b""

    def current_verdict(self, agent_id: int) -> Verdict:
        sql = (
            "SELECT verdict FROM revisions JOIN agents ON agents.id = agent_id AND revision = number WHERE agent_id = ?"
        )
        return Verdict.from_json(json.loads(self._db.value(sql, agent_id) or "{}"))

    def history(self, agent_id: int) -> list[Revision]:
        return list(map(Revision._make, self._db.rows(f"{_HISTORY} ORDER BY number DESC", agent_id)))

    def find(self, agent_id: int, number: int | None) -> Revision | None:
        return next(map(Revision._make, self._db.rows(f"{_HISTORY} AND number = ?", agent_id, number)), None)

    def recent(self, agent_id: int, most: int) -> list[Recent]:
        """Newest first."""
        sql = "SELECT number, seen_at, identity FROM revisions WHERE agent_id = ? ORDER BY number DESC LIMIT ?"
        return list(map(Recent._make, self._db.rows(sql, agent_id, most)))

    def reclassify(self, agent_id: int, number: int, level: Level, summary: str, retention: Retention) -> None:
        """For a revision that was stored before its proofs were in."""
        sql = """UPDATE revisions SET level = ?, summary = ?, retention = ?
            WHERE agent_id = ? AND number = ? AND retention"""
        self._db.write(sql, level.value, one_line(summary, 300), retention, agent_id, number)

    def keep(self, agent_id: int, number: int) -> None:
        sql = "UPDATE revisions SET retention = ? WHERE agent_id = ? AND number = ?"
        self._db.write(sql, Retention.ALWAYS, agent_id, number)

    def prune(self, agent_id: int, retention: Retention) -> None:
        self._db.write(
            """DELETE FROM revisions WHERE id IN (
                SELECT id FROM revisions WHERE agent_id = ?1 AND retention AND retention = ?2
                ORDER BY number DESC LIMIT -1 OFFSET ?3
            ) AND NOT EXISTS (
                SELECT 1 FROM agents WHERE agents.id = ?1 AND number IN (revision, baseline, approved, pending_from)
            ) AND number NOT IN (
                SELECT coalesce(from_revision, 0) FROM alerts WHERE agent_id = ?1
                UNION SELECT coalesce(to_revision, 0) FROM alerts WHERE agent_id = ?1
                UNION SELECT value FROM alerts, json_each(notes, '$.revisions') WHERE agent_id = ?1
            )""",
            *(agent_id, retention, NEWEST_KEPT[retention]),
        )
