"""Our own cards: their state, the exact bytes that are served, and who published what."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from cardwatch.cards.document import JsonObject
from cardwatch.store.database import Table
from cardwatch.store.events import PUBLISHED, Event, Events

_EVENTS = {"degrade": "degraded", "restore": "restored"}


class Publication(NamedTuple):
    at: float
    who: str
    action: str
    reason: str
    revision: int


class Owned(Table):
    def states(self) -> dict[str, JsonObject]:
        rows = self._db.rows("SELECT name, state FROM owned JOIN agents ON id = agent_id ORDER BY name")
        return {name: json.loads(state) for name, state in rows}

    def state(self, agent_id: int) -> JsonObject:
        state: JsonObject = json.loads(self._db.value("SELECT state FROM owned WHERE agent_id = ?", agent_id))
        return state

    def save_state(self, agent_id: int, state: JsonObject) -> None:
        with self._db.transaction():
            self._db.write("INSERT OR REPLACE INTO owned VALUES (?, ?)", agent_id, json.dumps(state))
            self._db.advance("owned")

    def forget(self, agent_id: int) -> None:
        with self._db.transaction():
            self.serve(agent_id, {}, {})
            self._db.write("DELETE FROM owned WHERE agent_id = ?", agent_id)
            self._db.advance("owned")

    def state_serial(self) -> int:
        """Goes up whenever a card comes, goes or changes its state."""
        return self._db.setting("owned") or 0

    def served(self, name: str) -> dict[str, bytes]:
        """Bodies by their path below the card's base URL."""
        return dict(self._db.rows("SELECT path, body FROM served JOIN agents ON id = agent_id WHERE name = ?", name))

    def served_afterwards(self, agent_id: int) -> dict[str, bytes]:
        """The bodies for after a timed degrade; empty if there is none."""
        return {path: body.encode() for path, body in (self._db.setting(f"afterwards {agent_id}") or {}).items()}

    def serve(self, agent_id: int, bodies: Mapping[str, bytes], afterwards: Mapping[str, bytes]) -> None:
        with self._db.transaction():
            if afterwards:
                self._db.set_setting(f"afterwards {agent_id}", {at: body.decode() for at, body in afterwards.items()})
            else:
                self._db.write("DELETE FROM meta WHERE key = ?", f"afterwards {agent_id}")
            self._db.write("DELETE FROM served WHERE agent_id = ?", agent_id)
            self._db.write_many("INSERT INTO served VALUES (?, ?, ?)", [(agent_id, *item) for item in bodies.items()])
            self._db.advance("served")

    def serial(self) -> int:
        """Goes up whenever anything served changes."""
        return self._db.setting("served") or 0

    def peers_polled_at(self, url: str) -> list[int]:
        """Those that would become this card if it were owned."""
        return [id_ for (id_,) in self._db.rows("SELECT agent_id FROM polls WHERE url = ? ORDER BY agent_id", url)]

    def stop_polling(self, agent_id: int) -> None:
        """For a peer that becomes ours. A poll that is under way then finds nothing to record against."""
        self._db.write("DELETE FROM polls WHERE agent_id = ?", agent_id)

    def log(self, agent_id: int, publication: Publication, detail: str = "") -> None:
        at, who, action, reason, revision = publication
        with self._db.transaction():
            sql = "SELECT revision FROM publications WHERE agent_id = ? ORDER BY id DESC LIMIT 1"
            before = self._db.value(sql, agent_id)
            name = self._db.value("SELECT name FROM agents WHERE id = ?", agent_id)
            self._db.insert("publications", {"agent_id": agent_id, **publication._asdict()})
            kind, summary = _EVENTS.get(action, "published"), f"{PUBLISHED.get(action, action)}, revision {revision}"
            summary += f": {detail}" if detail else ""
            event = Event(at, agent_id, name, kind, who, summary, reason, from_revision=before, to_revision=revision)
            Events(self._db).append(event)

    def publications(self, agent_id: int) -> list[Publication]:
        sql = "SELECT at, who, action, reason, revision FROM publications WHERE agent_id = ? ORDER BY id DESC"
        return list(map(Publication._make, self._db.rows(sql, agent_id)))
