"""A change that merits an open alert, and how findings and alerts relate to each other."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from cardwatch.cards.document import JsonObject
from cardwatch.changes.change import Change, change
from cardwatch.changes.rules import REMARKS, Level
from cardwatch.store.alerts import Alert

Key = tuple[str, str]
STATE_RULES = ("unavailable", "skill-withdrawn", "endpoint-drained")
"""These follow the current card alone, whatever the baseline says."""
WITHDRAWALS = ("skill-withdrawn", "endpoint-drained")
"""These may last only so long."""
POLLING_RULES = (
    "peer-down",
    "schema-unreachable",
    "keys-unreachable",
    "endpoint-down",
    "extended-card-unreachable",
    "credential-failed",
    "certificate-expiring",
)
"""These follow the polls, whatever the card says."""
SCHEMA_AREAS = ("input", "output", "schemas")


@dataclass(frozen=True)
class Finding:
    change: Change
    from_revision: int | None  # the card that it is a change to
    notes: JsonObject = field(default_factory=dict)
    passing: bool = False  # only the step from the revision before shows it


def alerting(changes: Iterable[Change]) -> Iterator[Change]:
    quiet = REMARKS + STATE_RULES
    return (each for each in changes if each.level.at_least(Level.OPERATIONAL) and each.rule not in quiet)


def overstay(withdrawal: Change) -> Change:
    what = f"skill {withdrawal.skills[0]} is still withdrawn" if withdrawal.skills else ""
    what = what or f"the endpoint {withdrawal.before['url']} is still drained"
    return change(
        "withdrawal-overdue", withdrawal.path, f"{what}, past its end", *withdrawal.skills, before=withdrawal.before
    )


def needs_a_person(change: Change) -> bool:
    return change.level.at_least(Level.REVIEW)


def is_joined(alert: Alert) -> bool:
    """Whether it stands for many findings of one rule, as `bounds` arranges."""
    return "members" in alert.notes


def schema_path(change: Change) -> str:
    """The path of the whole schema that a change is in, such as /skills/book/input."""
    return "/".join(change.path.split("/")[:4])


def places_of(path: str) -> Iterator[str]:
    """A path and each one above it. Within a schema, `a.b` and `a[]` are below `a`."""
    yield path
    yield from (path[:at] for at, mark in enumerate(path) if at and mark in "/.[")
