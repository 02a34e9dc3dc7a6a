"""Every difference between two snapshots, worst first."""

from collections.abc import Iterable, Iterator

from cardwatch.cards.document import leaves
from cardwatch.cards.model import Skill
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


def _skill_changes(
    before: Snapshot, after: Snapshot, prover: Prover, pairs: list[tuple[Skill, Skill]]
) -> Iterator[Change]:
    schemas = SchemaComparer(before, after, prover)
    for pair in pairs:
        yield from schemas.changes(*pair)
        yield from behaviour_changes(*pair)


def _content_changes(before: Snapshot, after: Snapshot, prover: Prover, policy: Policy) -> Iterator[Change]:
    old, new = before.card, after.card
    pairs = pair_skills(old, new)
    parts = {
        "origin": card_changes.origin_changes(before, after),
        "skills": roster_changes(old, new),
        "endpoints": endpoint_changes(old, new),
        "auth": auth_changes(old, new, pairs),
        "schemas": _skill_changes(before, after, prover, pairs),
        "modes": mode_changes(old, new, pairs),
        "capabilities": card_changes.capability_changes(old, new),
        "limits": card_changes.service_changes(old, new),
        "identity": card_changes.identity_changes(old, new),
        "version": card_changes.version_changes(old, new),
        "members": UnknownComparer(old, new, policy).changes(pairs),
    }
    for part, changes in parts.items():
        try:
            yield from changes
        except Exception as error:  # a card built to trip one part must not hide what the others find
            yield change("comparison-failed", f"/{part}", f"the {part} could not be compared: {error!r}")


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
