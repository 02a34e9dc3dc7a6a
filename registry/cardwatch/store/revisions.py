"""Each stored body of a card, byte for byte, with the schemas it referred to at that time."""

import json
from typing import NamedTuple

from cardwatch.cards.reader import read_card
from cardwatch.changes.rules import Level
from cardwatch.changes.snapshot import Snapshot
from cardwatch.store.agents import one_line
from cardwatch.store.database import Table
from cardwatch.trust.verdict import Verdict

PRUNABLE_KEPT = 20


class Revision(NamedTuple):
    number: int
    seen_at: float
    version: str
    level: str  # of the step from the revision before; empty for the first
    summary: str


class Revisions(Table):
    def add(
        self,
        agent_id: int,
        snapshot: Snapshot,
        seen_at: float,
        level: Level | None,
        summary: str,
        identity: str = "",
        *,
        prunable: bool = False,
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
                "prunable": prunable,
                "url": snapshot.url,
                "redirected_to": snapshot.redirected_to,
                "verdict": json.dumps(snapshot.verdict.to_json()),
                "body": snapshot.body,
                "documents": json.dumps(snapshot.documents),
            }
            self._db.insert("revisions", values)
        return number

    def load(self, agent_id: int, number: int) -> Snapshot | None:
        sql = "SELECT body, url, documents, verdict, redirected_to FROM revisions WHERE agent_id = ? AND number = ?"
        for body, url, documents, verdict, redirected_to in self._db.rows(sql, agent_id, number):
            return Snapshot(
                read_card(body), body, url, json.loads(documents), Verdict.from_json(json.loads(verdict)), redirected_to
            )
        return None

    def body(self, agent_id: int, number: int) -> bytes:
        return self._db.value("SELECT body FROM revisions WHERE agent_id = ? AND number = ?", agent_id, number) or b""

    def current_verdict(self, agent_id: int) -> Verdict:
        sql = (
            "SELECT verdict FROM revisions JOIN agents ON agents.id = agent_id AND revision = number WHERE agent_id = ?"
        )
        return Verdict.from_json(json.loads(self._db.value(sql, agent_id) or "{}"))

    def history(self, agent_id: int) -> list[Revision]:
        sql = "SELECT number, seen_at, version, level, summary FROM revisions WHERE agent_id = ? ORDER BY number DESC"
        return list(map(Revision._make, self._db.rows(sql, agent_id)))

    def recent_identities(self, agent_id: int, most: int) -> list[tuple[int, str]]:
        sql = "SELECT number, identity FROM revisions WHERE agent_id = ? ORDER BY number DESC LIMIT ?"
        return self._db.rows(sql, agent_id, most)

    def keep(self, agent_id: int, *numbers: int | None) -> None:
        sql = "UPDATE revisions SET prunable = 0 WHERE agent_id = ? AND number = ? AND prunable"
        self._db.write_many(sql, [(agent_id, number) for number in numbers if number])

    def prune(self, agent_id: int) -> None:
        self._db.write(
            """DELETE FROM revisions WHERE id IN (
                SELECT id FROM revisions WHERE agent_id = ?1 AND prunable ORDER BY number DESC LIMIT -1 OFFSET ?2
            ) AND NOT EXISTS (SELECT 1 FROM agents WHERE agents.id = ?1 AND number IN (revision, baseline))""",
            agent_id,
            PRUNABLE_KEPT,
        )
