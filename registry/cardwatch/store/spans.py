"""When each peer was active, down or degraded, and when anything was watching. Uptime is worked out from these."""

from cardwatch.store.database import Table
from cardwatch.times import DAY, HOUR

ACTIVE, DOWN, DEGRADED = "active", "down", "degraded"
"""A peer is active from its first card on, except while it is paused."""
KEPT_APART_IN_A_DAY = 20
FOLD_WITHIN = HOUR
_REACHED = "SELECT coalesce(max(ended), 0) FROM watching"
_BEHIND = "spans-behind"  # the first span that began while the clock was behind, and the time that it had reached


class Spans(Table):
    def open_for(self, agent_id: int) -> set[str]:
        return {
            row[0] for row in self._db.rows("SELECT state FROM spans WHERE agent_id = ? AND ended IS NULL", agent_id)
        }

    def begin(self, agent_id: int, state: str, at: float) -> None:
        """After many spans of a state in a day, one stands for an hour's. Their count and length are kept."""
        sql = "SELECT count(*), max(began), id FROM spans WHERE agent_id = ? AND state = ? AND began > ? AND began < ?"
        ((count, latest, id_),) = self._db.rows(sql, agent_id, state, at - DAY, at + FOLD_WITHIN)
        if state == ACTIVE or count < KEPT_APART_IN_A_DAY or at - latest >= FOLD_WITHIN:
            id_ = self._db.insert("spans", {"agent_id": agent_id, "state": state, "began": at})
            if state != ACTIVE and (reached := self._reached()) > at + HOUR and not self._db.setting(_BEHIND):
                self._db.set_setting(_BEHIND, [id_, reached])
        else:
            sql = "UPDATE spans SET idle = idle + max(? - ended, 0), ended = NULL, counted = 0 WHERE id = ?"
            self._db.write(sql, at, id_)

    def end(self, agent_id: int, state: str, at: float) -> None:
        """If the clock has gone back to before its beginning, it lasted for as long as it was watched."""
        sql = f"""UPDATE spans SET ended = max(began, iif(?1 < began - {HOUR}, ({_REACHED}), ?1))
            WHERE agent_id = ?2 AND state = ?3 AND ended IS NULL"""
        self._db.write(sql, at, agent_id, state)

    def _reached(self) -> float:
        return float(self._db.value(_REACHED))

    def _skip_jump(self, last: float, now: float) -> None:
        """A span that began while the clock was behind must not cover the time that the clock then jumps over."""
        first, reached = self._db.setting(_BEHIND) or (0, now)
        if now <= reached:
            return
        if not reached - HOUR <= last < reached:
            sql = """UPDATE spans SET began = ?1, idle = 0
                WHERE id >= ?2 AND state != ?3 AND began < ?1 AND coalesce(ended, ?1) >= ?1"""
            self._db.write(sql, reached, first, ACTIVE)
        self._db.set_setting(_BEHIND, None)

    def count_outage(self, agent_id: int) -> None:
        """The peer has now been down for long enough to call it an outage."""
        sql = """UPDATE spans SET outages = outages + 1, counted = 1
            WHERE agent_id = ? AND state = ? AND ended IS NULL AND NOT counted"""
        self._db.write(sql, agent_id, DOWN)

    def last_watched(self) -> float:
        return self._db.value("SELECT ended FROM watching ORDER BY id DESC LIMIT 1") or 0

    def watched(self, watcher: str, began: float, ended: float, longest_gap: float) -> None:
        """Add this to the time that was watched. It extends the same watcher's last span, unless the gap is longer."""
        with self._db.transaction():
            sql = """UPDATE watching SET ended = ? WHERE id = (SELECT max(id) FROM watching)
                AND watcher = ? AND ? - ended <= ? RETURNING id"""
            last = self.last_watched()
            self._skip_jump(last, ended)
            if last > ended + HOUR:  # the clock was set back; there is no telling which was right, so both spans stay
                self._db.insert("watching", {"began": began, "ended": ended, "watcher": watcher})
            elif ended > last and not self._db.write(sql, ended, watcher, began, longest_gap):
                self._db.insert("watching", {"began": max(began, last), "ended": ended, "watcher": watcher})

    def oldest_poll(self) -> float:
        """Every peer that is not paused has been polled since this time."""
        return self._db.value("SELECT min(polled_at) FROM polls WHERE +due IS NOT NULL") or 0
