"""Every difference between two snapshots, worst first."""

from collections.abc import Iterable, Iterator

from cardwatch.cards.document import leaves
from cardwatch.changes import card_changes
from cardwatch.changes.auth_changes import auth_changes
from cardwatch.changes.change import Change, change
from cardwatch.changes.endpoint_changes import endpoint_changes
from cardwatch.changes.mode_changes import mode_changes
from cardwatch.changes.policy import Policy
from cardwatch.changes.proofs import Prover
from cardwatch.changes.schema_changes import SchemaComparer
from cardwatch.changes.skill_changes import behaviour_changes, pair_skills, roster_changes
from cardwatch.changes.snapshot import Snapshot
from cardwatch.changes.trust_changes import trust_changes
from cardwatch.changes.unknown_changes import UnknownComparer

NO_POLICY = Policy()


def _content_changes(before: Snapshot, after: Snapshot, prover: Prover, policy: Policy) -> Iterator[Change]:
    old, new = before.card, after.card
    pairs = pair_skills(old, new)
    yield from card_changes.origin_changes(before, after)
    yield from roster_changes(old, new)
    yield from endpoint_changes(old, new)
    yield from auth_changes(old, new, pairs)
    schemas = SchemaComparer(before, after, prover)
    for pair in pairs:
        yield from schemas.changes(*pair)
        yield from behaviour_changes(*pair)
    yield from mode_changes(old, new, pairs)
    yield from card_changes.capability_changes(old, new)
    yield from card_changes.service_changes(old, new)
    yield from card_changes.identity_changes(old, new)
    yield from card_changes.version_changes(old, new)
    yield from UnknownComparer(old, new, policy).changes(pairs)


def _wording(snapshot: Snapshot, policy: Policy) -> set[tuple[str, object]]:
    written = leaves(snapshot.card.document, indexed=False)
    return {leaf for leaf in written if not leaf[0].startswith("/signatures") and not policy.ignores(leaf[0])}


def ranked(changes: Iterable[Change]) -> list[Change]:
    """Worst first, one for each rule and path."""
    distinct: dict[tuple[str, str], Change] = {}
    for each in changes:
        distinct.setdefault(each.key, each)
    return sorted(distinct.values(), key=lambda each: each.level.rank)


def compare_content(old: Snapshot, new: Snapshot, prover: Prover, policy: Policy = NO_POLICY) -> list[Change]:
    """What the cards say, leaving aside who signed them."""
    found = list(_content_changes(old, new, prover, policy))
    if not found and _wording(old, policy) != _wording(new, policy):
        found = [change("card-respelled", "", "only wording or spelling changed")]
    changes = policy.apply(found)
    return ranked(changes + policy.apply(card_changes.honesty_remarks(old.card, new.card, changes)))


def compare(old: Snapshot, new: Snapshot, prover: Prover, policy: Policy = NO_POLICY) -> list[Change]:
    return ranked(policy.apply(trust_changes(old, new, None)) + compare_content(old, new, prover, policy))
