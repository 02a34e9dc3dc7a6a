"""Peers and owned cards, with what a list shows of each."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cardwatch.changes.rules import Level
from cardwatch.changes.snapshot import Snapshot
from cardwatch.errors import CardwatchError, Give, Note, See, dump_steps, load_steps
from cardwatch.store.database import Table
from cardwatch.store.settings import Settings, load_settings
from cardwatch.text import nearest, shorten, visible
from cardwatch.times import rough_duration
from cardwatch.trust.pins import Pins

PEER, OWNED = "peer", "owned"
ENDPOINT_DOWN = "endpoint-down"
STATUSES = (
    "unreachable",
    "not-a-card",
    ENDPOINT_DOWN,
    "needs-credentials",
    "overdue",
    "degraded",
    "pending",
    "paused",
    "ok",
)
"""Worst first."""
_LEVELS = tuple(Level)
STATUS_RANKS = {status: rank for rank, status in enumerate(STATUSES)}
_COLUMNS = """id, name, kind, address, status, problem, title, version, dialect, trust, degraded, skill_count,
    alert_count, worst_rank, revision, baseline, approved, changed_at, settings, problem_steps, copy_age,
    certificate_expires"""


@dataclass(slots=True)
class Agent:
    id: int
    name: str
    kind: str
    address: str
    status: str
    problem: str
    title: str
    version: str
    dialect: str
    trust: str
    degraded: bool  # by the card's own word
    skill_count: int
    alert_count: int
    worst_rank: int | None
    revision: int | None
    baseline: int | None  # follows harmless edits by itself
    approved: int | None  # the revision that a person last vouched for: the first, or an accepted one
    changed_at: float | None
    stored_settings: str
    stored_steps: str
    copy_age: int = 0  # in seconds at least, while a cache answers with an old copy of the card
    certificate_expires: float | None = None  # that of the server which gave its card, over https

    @property
    def problem_note(self) -> Note:
        """The `problem`, with what a person can do about it. Failing one, that the card may be out of date."""
        if self.copy_age and not self.problem:
            return Note(f"a cache answers for it, with a copy that is at least {rough_duration(self.copy_age)} old")
        return Note(self.problem, load_steps(json.loads(self.stored_steps)))

    @property
    def settings(self) -> Settings:
        return load_settings(self.stored_settings)

    @property
    def worst_level(self) -> Level | None:
        return None if self.worst_rank is None else _LEVELS[self.worst_rank]

    @property
    def urgency(self) -> tuple[int, int, str]:
        """Sorts worst first: by open alert, then by status."""
        return len(_LEVELS) if self.worst_rank is None else self.worst_rank, STATUS_RANKS[self.status], self.name


class Memory(NamedTuple):
    """What assessing a peer's card needs to know, beyond its revisions and alerts."""

    pins: Pins
    retired: list[str]  # the keys of destinations whose removal a person accepted
    pending_from: int | None  # the revision before the current one, while the proofs of that step are outstanding


def one_line(text: str, width: int = 200) -> str:
    """A peer's text, fit for a column: SQLite cannot hold a lone surrogate."""
    return visible(shorten(text, width))


class Agents(Table):
    def _select(self, where: str, *parameters: object) -> list[Agent]:
        return [Agent(*row) for row in self._db.rows(f"SELECT {_COLUMNS} FROM agents WHERE {where}", *parameters)]

    def find(self, name: str) -> Agent | None:
        return next(iter(self._select("name = ?", visible(name))), None)

    def get(self, name: str, kind: str = "") -> Agent:
        agent = self.find(name)
        if agent is None:
            hint = nearest(name, (row[0] for row in self._db.rows("SELECT name FROM agents LIMIT 5000")))
            raise CardwatchError(f"no such agent '{name}' in {self._db.path.parent}{hint}", See("list"))
        if kind and agent.kind != kind:
            is_, not_ = ("a peer", "a card of ours") if agent.kind == PEER else ("a card of ours", "a peer")
            raise CardwatchError(f"'{name}' is {is_}, not {not_}", See("list"))
        return agent

    def by_id(self, id_: int) -> Agent | None:
        return next(iter(self._select("id = ?", id_)), None)

    def by_ids(self, ids: list[int]) -> list[Agent]:
        return self._select("id IN (SELECT value FROM json_each(?))", json.dumps(ids))

    def at_address(self, address: str) -> Agent | None:
        return next(iter(self._select("address = ? AND kind = ?", address, PEER)), None)

    def changed_since(self, sequence: int) -> list[Agent]:
        return self._select("sequence > ?", sequence)

    def all(self) -> list[Agent]:
        return self._select("1")

    def with_setting(self, text: str) -> list[Agent]:
        """Those whose stored settings hold this text."""
        return self._select("instr(settings, ?)", text)

    def sequence(self) -> tuple[int, int]:
        """The number of the last change to any agent, and of the last removal."""
        return self._db.setting("sequence") or 0, self._db.setting("removed") or 0

    def ensure_unused(self, name: str) -> None:
        if self.find(name):
            raise CardwatchError(f"there is already an agent named '{name}'", Give("name", purpose="to choose another"))

    def add(self, name: str, kind: str, address: str, settings: Settings) -> int:
        with self._db.transaction():
            self.ensure_unused(name)
            values = {"name": name, "kind": kind, "address": address, "settings": settings.dump()}
            return self._db.insert("agents", values | {"sequence": self._db.advance("sequence")})

    def add_peers(self, peers: Sequence[tuple[str, str, str, float, float | None, str, int]]) -> int:
        """Many pending peers, as rows of name, address, stored settings, interval, due, url and its limit.

        They share one number of the sequence, which is returned.
        """
        with self._db.transaction():
            sequence = self._db.advance("sequence")
            self._db.write_many(
                "INSERT INTO agents (name, address, settings, kind, sequence) VALUES (?, ?, ?, ?, ?)",
                ((*peer[:3], PEER, sequence) for peer in peers),
            )
            self._db.write_many(
                """INSERT INTO polls (agent_id, interval, due, url, url_limit)
                SELECT id, ?, ?, ?, ? FROM agents WHERE name = ?""",
                ((*peer[3:], peer[0]) for peer in peers),
            )
        return sequence

    def update(self, id_: int, **values: object) -> None:
        with self._db.transaction():
            self._db.update("agents", "id", id_, values | {"sequence": self._db.advance("sequence")})

    def set_status(self, id_: int, status: str, problem: Note, **values: object) -> None:
        steps = json.dumps(dump_steps(problem.steps))
        self.update(id_, status=status, problem=one_line(problem.text, 2000), problem_steps=steps, **values)

    def show_card(self, id_: int, snapshot: Snapshot, **values: object) -> None:
        card = snapshot.card
        self.update(
            id_,
            title=one_line(card.name),
            version=one_line(card.version, 60),
            dialect=card.dialect.value,
            trust=snapshot.verdict.trust.value,
            degraded=card.availability.degraded,
            skill_count=len(card.skills),
            **values,
        )

    def memory(self, id_: int) -> Memory:
        rows = self._db.rows("SELECT pins, retired, pending_from FROM agents WHERE id = ?", id_)
        pins, retired, pending_from = rows[0] if rows else ("{}", "[]", None)
        return Memory(Pins(**json.loads(pins)), json.loads(retired), pending_from)

    def remember(self, id_: int, memory: Memory) -> None:
        stored = {"pins": json.dumps(memory.pins.to_json()), "retired": json.dumps(memory.retired)}
        self._db.update("agents", "id", id_, memory._asdict() | stored)

    def remove(self, id_: int) -> None:
        with self._db.transaction():
            self._db.write("DELETE FROM agents WHERE id = ?", id_)
            self._db.set_setting("removed", self._db.advance("sequence"))
