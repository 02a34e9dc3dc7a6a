"""A forgiving view of one JSON object, which remembers what was read so that the rest can be kept.

A reader takes a member only if its meaning reaches the model. Whatever it leaves is compared as written.
"""

from collections.abc import Iterator

from cardwatch.cards.document import Json, JsonObject, child_path, fingerprint
from cardwatch.cards.model import Finding, Part, Parts
from cardwatch.text import brief

_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_MOST_FOLDS = 32_768


class _Folds(dict[str, str]):
    """Reading a card asks for a few hundred names, nearly all known, so a hit must cost no call."""

    def __missing__(self, name: str) -> str:
        folded = name.replace("_", "").replace("-", "").replace(" ", "").lower()
        if len(self) >= _MOST_FOLDS:
            self.clear()
        if len(name) < 64:
            self[name] = folded
        return folded


_FOLDS = _Folds()
fold = _FOLDS.__getitem__
"""The same for camelCase, snake_case and kebab-case."""


class Members:
    """A badly typed value becomes a finding and reads as absent, or as what it plainly means."""

    __slots__ = ("_children", "_keys", "_left", "_nested", "_read", "findings", "handed_over", "part", "path", "raw")

    def __init__(self, raw: JsonObject, path: str, findings: list[Finding]) -> None:
        self.raw = raw
        self.path = path
        self.findings = findings
        self._keys = {_FOLDS[key]: key for key, value in raw.items() if value is not None}
        self._read: set[str] = set()
        self._children: dict[str, Members] = {}
        self._nested: list[Members] = []
        self._left: dict[str, Json] = {}
        self.handed_over = False
        self.part: Part | None = None  # if set, what is left of this object is kept under that name

    def key(self, *names: str) -> str | None:
        """How the first of these names that has a value is spelled here."""
        for name in names:
            if _FOLDS[name] in self._keys:
                return name if self.raw.get(name) is not None else self._keys[_FOLDS[name]]
        return None

    def peek(self, *names: str) -> Json:
        key = self.key(*names)
        return None if key is None else self.raw[key]

    def take(self, *names: str) -> Json:
        key = self.key(*names)
        if key is None:
            return None
        self._read.add(key)
        return self.raw[key]

    def put_back(self, *names: str) -> None:
        """These were taken, but their meaning did not reach the model."""
        self._read -= {self.key(name) for name in names}

    def leave(self, path: str, value: Json) -> None:
        """An item of a member that was taken did not reach the model."""
        self._left[path] = value

    def adopt(self, other: "Members") -> "Members":
        """What is left of the other object counts as left of this one."""
        self._nested.append(other)
        return other

    def set_apart(self, part: Part, values: JsonObject) -> None:
        """Values that count only against the same part of another card."""
        self.adopt(Members(values, "", [])).part = part

    def path_of(self, *names: str) -> str:
        return child_path(self.path, self.key(*names) or names[0])

    def note(self, rule: str, path: str, message: str, severity: str = "warning") -> None:
        self.findings.append(Finding(rule, severity, path, message))

    def wrong_type(self, names: tuple[str, ...], expected: str) -> None:
        self.note("wrong-type", self.path_of(*names), f"expected {expected}, found {brief(self.peek(*names))}")

    def text(self, *names: str) -> str:
        key = self.key(*names)
        if key is None:
            return ""
        if not isinstance(value := self.raw[key], str):
            self.wrong_type(names, "a string")
            if isinstance(value, (dict, list, bool)):
                return ""
        self._read.add(key)
        return str(value)

    def flag(self, *names: str) -> bool | None:
        key = self.key(*names)
        if key is None:
            return None
        if not isinstance(value := self.raw[key], bool):
            self.wrong_type(names, "true or false")
        meaning = _FLAGS.get(str(value).strip().lower())
        if meaning is not None:
            self.take(*names)
        return meaning

    def number(self, *names: str) -> float | None:
        value = self.peek(*names)
        if value is None:
            return None
        if isinstance(value, bool) or not isinstance(value, (int, float)):
            self.wrong_type(names, "a number")
        if not str(value).replace(".", "", 1).isdecimal() or len(str(value)) > 20:
            return None
        return float(self.take(*names))

    def texts(self, *names: str) -> tuple[str, ...]:
        value = self.take(*names)
        if value is None:
            return ()
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            return tuple(value)
        self.wrong_type(names, "a list of strings")
        items = value if isinstance(value, list) else [value]
        return tuple(item if isinstance(item, str) else brief(item, 2000) for item in items if item is not None)

    def child(self, *names: str) -> "Members":
        """The object under this name, or an empty one."""
        key = self.key(*names)
        if key is None or not isinstance(self.raw[key], dict):
            return Members({}, child_path(self.path, names[0]), self.findings)
        if key not in self._children:
            self._children[key] = Members(self.raw[key], child_path(self.path, key), self.findings)
        return self._children[key]

    def entries(self, *names: str) -> Iterator[tuple[str, str, "Members | Json"]]:
        """(label, path, item) for a list, or for a map written in its place. Objects come as Members."""
        value = self.take(*names)
        if value is None:
            return
        path = self.path_of(*names)
        if not isinstance(value, (dict, list)):
            self.wrong_type(names, "a list")
            yield "", path, value
            return
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            at = child_path(path, key)
            label = key if isinstance(key, str) else ""
            yield label, at, self.adopt(Members(item, at, self.findings)) if isinstance(item, dict) else item

    def _repeats_a_taken_member(self, key: str) -> bool:
        twins = (taken for taken in self._read if _FOLDS[taken] == _FOLDS[key])
        return any(fingerprint(self.raw[twin]) == fingerprint(self.raw[key]) for twin in twins)

    def unread(self, parts: Parts) -> dict[str, Json]:
        """What was not taken, by pointer. That of an object which is a part goes into `parts` instead."""
        if len(self._read) == len(self.raw) and not (self._left or self._nested):
            return {}
        has_twins = len(self._keys) < len(self.raw)
        rest = {
            child_path(self.path, key): value
            for key, value in self.raw.items()
            if key not in self._read and key not in self._children and value is not None
            if not (has_twins and self._repeats_a_taken_member(key))
        }
        rest |= self._left
        for key, child in self._children.items():
            if key not in self._read:
                rest.update(child.unread(parts))
        for nested in self._nested:
            if nested.handed_over:
                continue
            left = nested.unread(parts)
            if nested.part:
                below = {at.removeprefix(nested.path): value for at, value in left.items()}
                parts.setdefault(nested.part, []).append(below)
            else:
                rest.update(left)
        return rest

    def hand_over(self, parts: Parts) -> dict[str, Json]:
        """Like unread, after which nothing of this object is left for its owner."""
        self.handed_over = True
        return self.unread(parts)
