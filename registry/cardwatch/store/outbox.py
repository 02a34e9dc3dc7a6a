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


class Queued(NamedTuple):
    id: int
    message: JsonObject
    attempts: int
    due: float
    problem: str


def _last_passing(channel_id: int) -> str:
    """The setting that holds the id of the last message delivered ahead of older ones."""
    return f"outbox-passing-{channel_id}"


class Outbox(Table):
    def _channels(self, where: str) -> list[Channel]:
        rows = self._db.rows(f"SELECT id, kind, display, secret_file, level, labels FROM channels {where}")
        return [Channel._make((*facts, json.loads(labels))) for *facts, labels in rows]

    def channels(self) -> list[Channel]:
        return self._channels("")

    def channels_with_messages(self) -> list[Channel]:
        return self._channels("WHERE EXISTS (SELECT 1 FROM outbox WHERE channel_id = channels.id)")

    def add_channel(self, channel: Channel) -> int:
        values = channel._asdict() | {"id": None, "labels": json.dumps(channel.labels)}
        return self._db.insert("channels", values)

    def remove_channel(self, id_: int) -> None:
        with self._db.transaction():
            self._db.write("DELETE FROM channels WHERE id = ?", id_)
            self._db.write("DELETE FROM meta WHERE key = ?", _last_passing(id_))

    def post(self, channel_id: int, message: JsonObject) -> None:
        self._db.insert("outbox", {"channel_id": channel_id, "message": json.dumps(message)})

    def _queued(self, channel_id: int, rest: str, *parameters: object) -> list[Queued]:
        sql = f"SELECT id, message, attempts, due, problem FROM outbox WHERE channel_id = ? {rest}"
        rows = self._db.rows(sql, channel_id, *parameters)
        return [Queued(id_, json.loads(message), *facts) for id_, message, *facts in rows]

    def _passed_up_to(self, channel_id: int) -> int:
        return int(self._db.setting(_last_passing(channel_id)) or 0)

    def next_in_line(self, channel_id: int) -> Queued | None:
        """The oldest message that no later one has passed."""
        messages = self._queued(channel_id, "AND id > ? ORDER BY id LIMIT 1", self._passed_up_to(channel_id))
        return next(iter(messages), None)

    def passed(self, channel_id: int, now: float, longest_wait: float) -> list[Queued]:
        """Messages that a later one has passed, and that are due."""
        rest = "AND id < ? AND due NOT BETWEEN ? AND ? ORDER BY id LIMIT 100"
        return self._queued(channel_id, rest, self._passed_up_to(channel_id), now, now + longest_wait)

    def least_tried_after(self, channel_id: int, queued_id: int, most: int) -> list[Queued]:
        return self._queued(channel_id, "AND id > ? ORDER BY attempts, id LIMIT ?", queued_id, most)

    def backlog(self) -> dict[int, tuple[int, str]]:
        """For each channel with messages waiting: how many, and why the oldest is still there."""
        sql = """SELECT channel_id, count, problem FROM outbox
            JOIN (SELECT min(id) AS id, count(*) AS count FROM outbox GROUP BY channel_id) USING (id)"""
        return {channel_id: (count, problem) for channel_id, count, problem in self._db.rows(sql)}

    def delivered(self, channel_id: int, queued_id: int, *, passing: bool = False) -> None:
        """With `passing`, it went ahead of older messages, which then no longer hold up the channel."""
        with self._db.transaction():
            if self._db.write("DELETE FROM outbox WHERE id = ? RETURNING id", queued_id) and passing:
                self._db.set_setting(_last_passing(channel_id), queued_id)

    def failed(self, queued_id: int, problem: str, due: float) -> None:
        self._db.write(
            "UPDATE outbox SET attempts = attempts + 1, problem = ?, due = ? WHERE id = ?", problem, due, queued_id
        )

    def discard(self, channel_id: int) -> list[JsonObject]:
        """Returns the messages, oldest first."""
        rows = self._db.write("DELETE FROM outbox WHERE channel_id = ? RETURNING id, message", channel_id)
        return [json.loads(message) for _, message in sorted(rows)]
