"""Where alerts are sent, and the messages that wait to go there. A channel's URL is a secret and is not here."""

import json
from typing import NamedTuple

from cardwatch.cards.document import JsonObject
from cardwatch.store.database import Table


class Channel(NamedTuple):
    id: int
    kind: str  # webhook or apprise
    display: str  # safe to show
    secret_file: str  # its name in keys/
    level: str  # send everything from this level up; empty for the defaults
    labels: list[str]  # only agents with one of these; empty for all


class Letter(NamedTuple):
    id: int
    message: JsonObject
    attempts: int
    due: float
    problem: str


class Outbox(Table):
    def channels(self) -> list[Channel]:
        rows = self._db.rows("SELECT id, kind, display, secret_file, level, labels FROM channels")
        return [Channel._make((*facts, json.loads(labels))) for *facts, labels in rows]

    def add_channel(self, channel: Channel) -> int:
        values = channel._asdict() | {"id": None, "labels": json.dumps(channel.labels)}
        return self._db.insert("channels", values)

    def remove_channel(self, id_: int) -> None:
        self._db.write("DELETE FROM channels WHERE id = ?", id_)

    def post(self, channel_id: int, message: JsonObject) -> None:
        self._db.insert("outbox", {"channel_id": channel_id, "message": json.dumps(message)})

    def waiting(self, channel_id: int, most: int) -> list[Letter]:
        """Oldest first."""
        sql = "SELECT id, message, attempts, due, problem FROM outbox WHERE channel_id = ? ORDER BY id LIMIT ?"
        return [Letter(id_, json.loads(message), *rest) for id_, message, *rest in self._db.rows(sql, channel_id, most)]

    def backlog(self) -> dict[int, tuple[int, str]]:
        """For each channel with messages waiting: how many, and why the last attempt failed."""
        rows = self._db.rows("SELECT channel_id, count(*), max(problem) FROM outbox GROUP BY channel_id")
        return {channel_id: (count, problem) for channel_id, count, problem in rows}

    def delivered(self, letter_id: int) -> None:
        self._db.write("DELETE FROM outbox WHERE id = ?", letter_id)

    def failed(self, letter_id: int, problem: str, due: float) -> None:
        self._db.write(
            "UPDATE outbox SET attempts = attempts + 1, problem = ?, due = ? WHERE id = ?", problem, due, letter_id
        )
