"""Changes to members that the reader does not understand. In a home-made card they may be the contract."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from cardwatch.cards.document import Json, fingerprint, leaves, path_keys
from cardwatch.cards.members import fold
from cardwatch.cards.model import Card, Dialect, Skill
from cardwatch.cards.urls import is_url, normalise
from cardwatch.changes.change import Change, change, skill_path
from cardwatch.changes.policy import Policy
from cardwatch.text import listing

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
Values = dict[str, set[str]]


def _comparable(value: Json) -> str:
    return normalise(value) if is_url(value) else fingerprint(value)


def _values(unknown: Mapping[str, Json], root: str) -> Values:
    """Scalars by path, with list order left out."""
    values: Values = defaultdict(set)
    for path, member in unknown.items():
        for leaf_path, value in leaves(member, root + path, indexed=False):
            if value not in (None, ""):
                values[leaf_path].add(_comparable(value))
    return values


def _is_noise(path: str, values: set[str]) -> bool:
    """Comments, and dates other than those that name a version."""
    keys = path_keys(path)
    dates = "version" not in keys[-1].lower() and all(_DATE.match(value.strip('"')) for value in values)
    return dates or any(key.startswith(("_", "//", "$comment")) for key in keys)


class UnknownComparer:
    def __init__(self, old: Card, new: Card, policy: Policy) -> None:
        self._old, self._new, self._policy = old, new, policy
        self._home_made = old.dialect == Dialect.HOME_MADE
        self._endpoints = {normalise(endpoint.url) for endpoint in old.endpoints}
        self._elsewhere: set[tuple[str, str]] = set()
        if self._home_made and old.unknown != new.unknown:
            found = leaves(new.document, indexed=False)
            self._elsewhere = {(fold(path_keys(path)[-1]), _comparable(value)) for path, value in found}

    def changes(self, pairs: list[tuple[Skill, Skill]]) -> Iterator[Change]:
        yield from self._compare(self._old.unknown, self._new.unknown, "")
        for was, now in pairs:
            if was.unknown or now.unknown:
                yield from self._compare(was.unknown, now.unknown, skill_path(was.id), was.id)

    def _rule(self, path: str, before: set[str], after: set[str]) -> str:
        lost = before - after - self._endpoints
        if self._home_made and lost and not _is_noise(path, lost):
            name = fold(path_keys(path)[-1])
            # A member that only moved, or was respelled, is still there for whoever looks.
            if not after and any((name, value) not in self._elsewhere for value in lost):
                return "unknown-member-removed"
            if after and any(map(is_url, lost)):
                return "unknown-url-changed"
        return "unknown-member-changed"

    def _compare(self, old: Mapping[str, Json], new: Mapping[str, Json], root: str, *skills: str) -> Iterator[Change]:
        before, after = _values(old, root), _values(new, root)
        grouped: dict[tuple[str, str], list[str]] = defaultdict(list)
        for path in sorted(before.keys() | after.keys()):
            if before[path] != after[path] and not self._policy.ignores(path):
                member = "/".join(path.split("/")[: root.count("/") + 2])
                grouped[self._rule(path, before[path], after[path]), member].append(path)
        for (rule, member), paths in grouped.items():
            verb = "disappeared" if rule == "unknown-member-removed" else "changed"
            values = (
                {path: sorted(after[path])[:3] for path in paths[:10]} if rule != "unknown-member-changed" else None
            )
            yield change(rule, member, f"{listing(paths, 3)} {verb}", *skills, after=values)
