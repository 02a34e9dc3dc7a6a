"""The schedule, what the last poll of each peer saw, and the linked documents that peers share."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cardwatch.store.database import Table

RECENT_POLLS = 20
FAILED = -1
UNSEEN = "unseen"
_WIDTH = 5  # of each latency in `recent`; a fixed width keeps the row, and so the file, from growing
_APPEND_RECENT = f"recent = substr(recent || printf('%{_WIDTH}d', ?), -{RECENT_POLLS * _WIDTH})"
# A reply counts only if nothing was recorded since its request began. A time ahead of now is a clock that went back.
_STILL_CURRENT = "agent_id = ? AND generation = ? AND (polled_at <= ? OR polled_at > ?)"


class Target(NamedTuple):
    """All that a poll needs to know of a peer."""

    id: int
    name: str
    address: str
    stored_settings: str
    revision: int | None
    interval: float
    generation: int
    polls: int
    url: str  # empty until the card has been found
    url_limit: int  # the limit for `url`
    link_limit: int  # the limit for addresses that the card supplies
    etag: str
    modified: str
    digest: str
    redirected_to: str
    links: str
    link_failures: int
    failures: int
    failing_since: float | None
    first_choice: str  # the address that `url` stands in for, if it is a fallback
    notice: str  # the deprecation that the last reply's headers announced
    assessed_under: str  # the rules and policy of the last assessment
    unfinished: int  # how many assessments in a row could not finish
    source: str  # how `url` is read
    extended: str  # the digest of the extended card; UNSEEN if one is only declared, and empty if none is
    extended_failures: int
    probe_failures: int
    approved: int | None
    copy_age: int
    certificate: str  # the digest of the one that the last card came with, or of its endpoint's if that is overdue
    certificate_overdue: int  # whose it is, if it is overdue for renewal


class PollHistory(NamedTuple):
    due: float | None
    url: str
    milliseconds: list[int]  # oldest first; FAILED for a poll that brought no card


_TARGETS = """SELECT id, name, address, settings, revision, interval, generation, count, url, url_limit,
    link_limit, etag, modified, digest, redirected_to, links, link_failures, failures, failing_since,
    first_choice, notice, assessed_under, unfinished, source, extended, extended_failures, probe_failures,
    approved, copy_age, certificate, certificate_overdue
    FROM polls JOIN agents ON id = agent_id"""
_WITHIN_AN_INTERVAL = "?1 + interval * abs(random() % 1000) / 1000.0"
# Polls that go together cost far less, so a healthy peer may be taken a little early.
_NEARLY_DUE = "due <= ?1 + iif(failures, 0, min(interval / 50, 1))"
_IDS = "(SELECT value FROM json_each(?))"


class Polls(Table):
    def targets(self, ids: Sequence[int]) -> list[Target]:
        return list(map(Target._make, self._db.rows(f"{_TARGETS} WHERE agent_id IN {_IDS}", json.dumps(ids))))

    def due_targets(self, ids: Sequence[int], now: float) -> list[Target]:
        rows = self._db.rows(f"{_TARGETS} WHERE +{_NEARLY_DUE} AND agent_id IN {_IDS}", now, json.dumps(ids))
        return list(map(Target._make, rows))

    def unpaused_targets(self) -> list[Target]:
        return list(map(Target._make, self._db.rows(f"{_TARGETS} WHERE +due IS NOT NULL")))

    def due(self, now: float, most: int, ahead: float = 0) -> list[tuple[int, float]]:
        """With those that nearly are, up to so many seconds `ahead`."""
        sql = f"SELECT agent_id, due FROM polls WHERE due <= ?1 + ?3 AND +{_NEARLY_DUE} ORDER BY due LIMIT ?2"
        return self._db.rows(sql, now, most, ahead)

    def overdue_ids(self, now: float, grace: float, among: Sequence[int] | None = None) -> set[int]:
        """Peers whose poll is late by a whole interval, and by `grace` at least."""
        sql = "SELECT json_group_array(agent_id) FROM polls WHERE ?1 - interval > due"
        if among is None:
            return set(json.loads(self._db.value(f"{sql} AND due < ?1 - ?2", now, grace)))
        sql += f" AND +due < ?1 - ?2 AND agent_id IN {_IDS}"
        return set(json.loads(self._db.value(sql, now, grace, json.dumps(among))))

    def polls_per_second(self) -> float:
        return float(self._db.value("SELECT total(1.0 / interval) FROM polls WHERE +due IS NOT NULL"))

    def record_unchanged(self, rows: Iterable[tuple[float, float, str, str, int, int, int, float, float]]) -> None:
        """Rows of due, started, etag, modified, milliseconds, id, generation, started and now."""
        self._db.write_many(
            f"""UPDATE polls SET due = iif(due IS NULL, NULL, ?), polled_at = ?, etag = ?, modified = ?,
            count = count + 1, {_APPEND_RECENT} WHERE {_STILL_CURRENT}""",
            rows,
        )

    def claim(self, target: Target, started: float, now: float, due: float, milliseconds: int) -> bool:
        """Record that a poll has news, unless the peer has moved on since it began."""
        return bool(
            self._db.write(
                f"""UPDATE polls SET generation = generation + 1, due = iif(due IS NULL, NULL, ?), polled_at = ?,
                count = count + 1, {_APPEND_RECENT} WHERE {_STILL_CURRENT} RETURNING 1""",
                *(due, started, milliseconds, target.id, target.generation, started, now),
            )
        )

    def update(self, agent_id: int, **values: object) -> None:
        self._db.update("polls", "agent_id", agent_id, values)

    def move_on(self, agent_id: int, generation: int | None = None) -> bool:
        """Void the polls under way. Given a generation, only if that is still the peer's."""
        sql = """UPDATE polls SET generation = generation + 1
            WHERE agent_id = ? AND generation = coalesce(?, generation) RETURNING 1"""
        return bool(self._db.write(sql, agent_id, generation))

    def hasten_failing(self, now: float) -> None:
        """Bring backed-off peers forward to within one interval, spread over it."""
        backed_off = "failing_since IS NOT NULL AND due > ?1 + interval"
        self._db.write_in_steps("polls", f"UPDATE polls SET due = {_WITHIN_AN_INTERVAL}", backed_off, now)

    def undo_clock_jump(self, now: float) -> None:
        """After the clock went back, bring forward the polls that now lie in the far future."""
        ahead = "+due IS NOT NULL AND (polled_at > ?1 + 5 OR +due > ?1 + 2 * max(interval, 900))"
        self._db.write_in_steps("polls", f"UPDATE polls SET due = {_WITHIN_AN_INTERVAL}, polled_at = ?1", ahead, now)

    def histories(self, ids: Sequence[int]) -> dict[int, PollHistory]:
        rows = self._db.rows(f"SELECT agent_id, due, url, recent FROM polls WHERE agent_id IN {_IDS}", json.dumps(ids))
        return {
            id_: PollHistory._make((*facts, [int(recent[at : at + _WIDTH]) for at in range(0, len(recent), _WIDTH)]))
            for id_, *facts, recent in rows
        }

    def resource(self, key: str) -> tuple[str, str]:
        """The ETag and digest of a linked document's last good body."""
        rows = self._db.rows("SELECT etag, digest FROM resources WHERE key = ?", key)
        return rows[0] if rows else ("", "")

    def resource_body(self, key: str) -> bytes:
        return self._db.value("SELECT body FROM resources WHERE key = ?", key) or b""

    def save_resource(self, key: str, etag: str, digest: str, body: bytes) -> None:
        self._db.write("INSERT OR REPLACE INTO resources VALUES (?, ?, ?, ?)", key, etag, digest, body)

    def prune_resources(self) -> None:
        """Forget the documents that no card links to. One that is linked again meanwhile is fetched again."""
        unused = self._db.rows(
            """SELECT key FROM resources WHERE key NOT IN
            (SELECT link.key FROM polls, json_each(polls.links) AS link WHERE polls.links != '')"""
        )
        for (key,) in unused:
            self._db.write("DELETE FROM resources WHERE key = ?", key)
