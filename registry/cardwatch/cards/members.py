"""A forgiving view of one JSON object, which remembers what was read so that the rest can be kept."""

from collections.abc import Iterator

from cardwatch.cards.document import Json, JsonObject, child_path
from cardwatch.cards.model import Finding
from cardwatch.text import brief

_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class _Folds(dict[str, str]):
    """Reading a card asks for a few hundred names, nearly all known, so a hit must cost no call."""

    def __missing__(self, name: str) -> str:
        folded = name.replace("_", "").replace("-", "").replace(" ", "").lower()
        if len(name) < 64 and len(self) < 4096:
            self[name] = folded
        return folded


_FOLDS = _Folds()


def fold(name: str) -> str:
    """The same for camelCase, snake_case and kebab-case."""
    return _FOLDS[name]


class Members:
    """A badly typed value becomes a finding and reads as absent, or as what it plainly means."""

    __slots__ = ("_children", "_keys", "_read", "findings", "path", "raw")

    def __init__(self, raw: JsonObject, path: str, findings: list[Finding]) -> None:
        self.raw = raw
        self.path = path
        self.findings = findings
        self._keys = {_FOLDS[key]: key for key, value in raw.items() if value is not None}
        self._read: set[str] = set()
        self._children: dict[str, Members] = {}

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

    def path_of(self, *names: str) -> str:
        return child_path(self.path, self.key(*names) or names[0])

    def note(self, rule: str, path: str, message: str, severity: str = "warning") -> None:
        self.findings.append(Finding(rule, severity, path, message))

    def wrong_type(self, names: tuple[str, ...], expected: str) -> None:
        self.note("wrong-type", self.path_of(*names), f"expected {expected}, found {brief(self.peek(*names))}")

    def text(self, *names: str) -> str:
        value = self.peek(*names)
        if value is None:
            return ""
        if not isinstance(value, str):
            self.wrong_type(names, "a string")
            if isinstance(value, (dict, list, bool)):
                return ""
        return str(self.take(*names))

    def flag(self, *names: str) -> bool | None:
        value = self.peek(*names)
        if value is None:
            return None
        if not isinstance(value, bool):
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
            yield label, at, Members(item, at, self.findings) if isinstance(item, dict) else item

    def unread(self) -> dict[str, Json]:
        rest = {
            child_path(self.path, key): value
            for key, value in self.raw.items()
            if key not in self._read and key not in self._children and value is not None
        }
        for key, child in self._children.items():
            if key not in self._read:
                rest.update(child.unread())
        return rest
