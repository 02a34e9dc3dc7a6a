"""How a card enters its peer's history: as a new revision or a known one, with what summary, and for how long."""

from dataclasses import dataclass

from cardwatch.cards.digests import digest_of
from cardwatch.cards.document import fingerprint
from cardwatch.changes.change import Change
from cardwatch.changes.compare import ranked
from cardwatch.changes.groups import grouped
from cardwatch.changes.rules import REMARKS, Level
from cardwatch.changes.snapshot import Snapshot
from cardwatch.store.alerts import Alert
from cardwatch.store.revisions import Recent, Retention
from cardwatch.trust.signatures import unsigned_part
from cardwatch.watch.flapping import value_of

REVISIONS_RECALLED = 8
_A_WHILE = 5  # revisions


@dataclass(frozen=True)
class Entry:
    identity: str
    existing: int | None  # the stored revision that it is, if any
    level: Level | None  # of the change from the revision before
    summary: str
    retention: Retention


def identity_of(snapshot: Snapshot) -> str:
    """Equal for two snapshots that need no second revision: a fresh valid signature by the same key changes nothing."""
    verdict = snapshot.verdict
    content = fingerprint(unsigned_part(snapshot.card.document)).encode() if verdict.holds else snapshot.body
    rest = fingerprint([snapshot.documents, verdict.trust, sorted(verdict.signers), snapshot.redirected_to])
    extended = snapshot.extended.identity if snapshot.extended else ""
    return digest_of(content + (rest + snapshot.notice + extended).encode())


@dataclass(frozen=True)
class History:
    current: int | None
    recent: list[Recent]  # newest first
    calm_began: float  # what happened since then counts as recent

    @property
    def a_while_ago(self) -> int:
        return self.recent[:_A_WHILE][-1].number

    def first_entry(self, identity: str) -> Entry:
        return Entry(identity, self._existing(identity), None, "first seen", Retention.ALWAYS)

    def entry(self, identity: str, trust: list[Change], content: list[Change], alerts: list[Alert]) -> Entry:
        """`content` are the changes from the revision before."""
        alerted = {(alert.change.key, value_of(alert.change)) for alert in alerts}

        def is_new(change: Change) -> bool:
            return (change.key, value_of(change)) not in alerted

        changes = [each for each in ranked([*filter(is_new, trust), *content]) if each.rule not in REMARKS]
        brings_news = any(each.level != Level.COSMETIC and is_new(each) for each in changes)
        keeps_changing = len(self.recent) >= _A_WHILE and self.recent[_A_WHILE - 1].seen_at > self.calm_began
        retention = Retention.ORDINARY if brings_news and not keeps_changing else Retention.CHURN
        level = changes[0].level if changes else Level.COSMETIC
        return Entry(identity, self._existing(identity), level, _summary(grouped(changes)), retention)

    def _existing(self, identity: str) -> int | None:
        same = [each.number for each in self.recent if each.identity == identity]
        if self.current in same:
            return self.current
        # One return is a rollback and gets its own revision. From the second on, replicas are taking turns.
        return same[0] if len(same) > 1 else None


def _summary(changes: list[Change]) -> str:
    if not changes:
        return "no change in meaning"
    return changes[0].summary + (f" (and {len(changes) - 1} more)" if len(changes) > 1 else "")
