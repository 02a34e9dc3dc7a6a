"""What our agents rely on, and which of them a change hits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cardwatch.cards.document import Json
from cardwatch.cards.model import Card
from cardwatch.cards.versions import satisfies
from cardwatch.changes.change import Change, change
from cardwatch.changes.rules import RULES


@dataclass(frozen=True)
class Need:
    agent: str
    peer: str
    skill: str = ""  # empty: any skill
    scopes: tuple[str, ...] = ()
    version: str = ""
    binding: str = ""
    capabilities: tuple[str, ...] = ()
    samples: tuple[Json, ...] = ()

    def is_hit_by(self, change: Change) -> bool:
        """Everything hits, unless what the need itself declares shows that it does not."""
        if self.skill and change.skills and self.skill not in change.skills:
            return False
        if change.rule == "scope-added":
            return not set(change.after) <= set(self.scopes)
        if change.rule == "version-unwanted":
            return not satisfies(change.after, self.version)
        if change.rule in ("capability-removed", "extension-removed") and self.capabilities:
            return change.before in self.capabilities
        if self.binding and RULES[change.rule].area == "endpoints" and change.before:
            return change.before.get("binding", "").lower() in ("", self.binding.lower())
        return True


def affected(needs: Iterable[Need], change: Change) -> tuple[str, ...]:
    return tuple(sorted({need.agent for need in needs if need.is_hit_by(change)}))


def unwanted_version(needs: Iterable[Need], accepted: Card, card: Card) -> Iterator[Change]:
    left = {
        n.version for n in needs if satisfies(accepted.version, n.version) and not satisfies(card.version, n.version)
    }
    if left:
        summary = f"version {card.version or 'none'} does not fit the needed {', '.join(sorted(left))}"
        yield change("version-unwanted", "/version", summary, before=accepted.version, after=card.version)
