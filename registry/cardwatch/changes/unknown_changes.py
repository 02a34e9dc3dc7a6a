"""Changes to members that the reader does not understand. In a home-made card they may be the contract."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from cardwatch.cards.document import Json, fingerprint, leaves, path_keys
from cardwatch.cards.members import fold
from cardwatch.cards.model import Card, Dialect, Skill
from cardwatch.cards.urls import host_of, is_url, normalise
from cardwatch.changes.change import Change, change, skill_path
from cardwatch.changes.policy import Policy
from cardwatch.text import listing

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_COSMETIC = "unknown-member-changed"
_PICTURES = ("image", "logo", "icon", "avatar")
_PROSE = ("description", "title", "example", "examples", "note", "notes", "quickstart")
_ARGUMENTS = ("parameters", "arguments", "input", "inputs")
_AUTH = ("auth", "authentication", "security", "authrequired", "requiresauth")
_OPERATIONS = ("port", "endpoint", "endpoints", "path", "method", "methods", "tools")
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
    """Comments, pictures, and dates other than those that name a version."""
    keys = path_keys(path)
    dates = "version" not in keys[-1].lower() and all(_DATE.match(value.strip('"')) for value in values)
    return dates or fold(keys[-1]).startswith(_PICTURES) or any(key.startswith(("_", "//", "$comment")) for key in keys)


def _changes_contract(keys: list[str], before: set[str], after: set[str], *, member_is_new: bool) -> bool:
    """Whether a value changed under a name that speaks of arguments, auth or where to call."""
    names = [fold(key) for key in keys]
    if any(name in _PROSE for name in names):
        return False
    if any(name in _ARGUMENTS or name.endswith("schema") for name in names):
        # A description beside an argument's name may be reworded.
        reworded = before and after and all(" " in value for value in before | after)
        return not member_is_new and not reworded
    # Of other members only plain words count: not sentences, links, or a flag that is off.
    lost, gained = (
        {each for each in values if " " not in each and not is_url(each) and each != "false"}
        for values in (before - after, after - before)
    )
    if names[0] in _AUTH:
        return bool(lost or gained)
    return bool(lost) and (names[0] in _OPERATIONS or names[-1].endswith("skills"))


class UnknownComparer:
    def __init__(self, old: Card, new: Card, policy: Policy) -> None:
        self._old, self._new, self._policy = old, new, policy
        self._home_made = old.dialect == Dialect.HOME_MADE
        self._same_dialect = old.dialect == new.dialect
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
        return _COSMETIC

    def _compare(self, old: Mapping[str, Json], new: Mapping[str, Json], root: str, *skills: str) -> Iterator[Change]:
        def member_of(path: str) -> str:
            return "/".join(path.split("/")[: root.count("/") + 2])

        before, after = _values(old, root), _values(new, root)
        known = set(map(member_of, before))
        grouped: dict[tuple[str, str], list[str]] = defaultdict(list)
        for path in sorted(before.keys() | after.keys()):
            if before[path] != after[path] and not self._policy.ignores(path):
                rule, member = self._rule(path, before[path], after[path]), member_of(path)
                keys, is_new = path_keys(path.removeprefix(root)), member not in known
                if (
                    rule == _COSMETIC
                    and self._same_dialect
                    and _changes_contract(keys, before[path], after[path], member_is_new=is_new)
                ):
                    rule = "unknown-contract-changed"
                grouped[rule, member].append(path)
        for (rule, member), paths in grouped.items():
            verb = "disappeared" if rule == "unknown-member-removed" else "changed"
            # Only paths and hosts make the value, so that a link that changes at every poll is not news each time.
            hosts = sorted({host_of(value) for path in paths for value in after[path] if is_url(value)})
            yield change(rule, member, f"{listing(paths, 3)} {verb}", *skills, after=paths[:20] + hosts[:20])
