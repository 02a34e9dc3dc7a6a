"""One classified difference between two cards."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from cardwatch.cards.document import Json, JsonObject, child_path
from cardwatch.changes.rules import RULES, Level
from cardwatch.text import shorten


@dataclass(frozen=True)
class Change:
    rule: str
    level: Level
    path: str  # skills go by id, not position, so a path stays the same from one revision to the next
    summary: str
    skills: tuple[str, ...] = ()  # none: the whole card
    before: Json = None
    after: Json = None
    proof: tuple[Json, ...] = ()  # the witness, boxed because null is one too
    unfinished: bool = False  # the check could not run to its end, so it says nothing of what lies below `path`
    cause: str = ""  # in a tool list: the same for the changes that one edit to the server would explain
    parts: tuple["Change", ...] = ()  # if one cause changed many skills, what it did to each
    partial: bool = field(default=False, compare=False)  # its schema may be broken at other places too; not stored

    @property
    def key(self) -> tuple[str, str]:
        return self.rule, self.path

    @property
    def proved(self) -> bool:
        return bool(self.proof)

    @property
    def witness(self) -> Json:
        return self.proof[0] if self.proof else None

    def of_skill(self, skill: str) -> "Change":
        """What this did to one of its skills. Ask the result for that skill's `path`, `proof` or `witness`."""
        return next((part for part in self.parts if skill in part.skills), self)

    def to_json(self) -> JsonObject:
        always = {"rule": self.rule, "level": self.level.value, "path": self.path, "summary": self.summary}
        known = {"skills": list(self.skills) or None, "before": self.before, "after": self.after}
        witness = {"witness": self.witness} if self.proved else {}
        known["unfinished"] = self.unfinished or None
        known |= {"cause": self.cause or None, "parts": [part.to_json() for part in self.parts] or None}
        return always | {name: value for name, value in known.items() if value is not None} | witness

    @classmethod
    def from_json(cls, stored: JsonObject) -> "Change":
        return cls(
            stored["rule"],
            Level(stored["level"]),
            stored["path"],
            stored["summary"],
            tuple(stored.get("skills", ())),
            stored.get("before"),
            stored.get("after"),
            (stored["witness"],) if "witness" in stored else (),
            stored.get("unfinished", False),
            stored.get("cause", ""),
            tuple(map(cls.from_json, stored.get("parts", ()))),
        )


def change(
    rule: str,
    path: str,
    summary: str,
    *skills: str,
    before: Json = None,
    after: Json = None,
    proof: tuple[Json, ...] = (),
    unfinished: bool = False,
    cause: str = "",
) -> Change:
    return Change(rule, RULES[rule].level, path, shorten(summary, 500), skills, before, after, proof, unfinished, cause)


def area_of(change: Change) -> str:
    return RULES[change.rule].area


def skill_path(skill_id: str, *below: str) -> str:
    return "/".join([child_path("/skills", skill_id), *below])


def serious(changes: Iterable[Change]) -> list[Change]:
    return [each for each in changes if each.level.at_least(Level.REVIEW)]


def worst(changes: Iterable[Change]) -> Level | None:
    return min((each.level for each in changes), key=lambda level: level.rank, default=None)
