"""Every difference between two snapshots, worst first.

Rules compare what the reader took into the model. What it left is compared as written, and is `review` unless it is
shown not to count. Only when neither finds anything do two documents say the same in another spelling.
"""

import time
from collections.abc import Iterable
from dataclasses import replace

from cardwatch.cards.document import leaves
from cardwatch.cards.layout import same_layout
from cardwatch.changes import card_changes
from cardwatch.changes.auth_changes import auth_changes
from cardwatch.changes.change import Change, area_of, change, skill_path
from cardwatch.changes.client_changes import half_changes, spelling_changes
from cardwatch.changes.destination_changes import destination_changes
from cardwatch.changes.endpoint_changes import listed_changes
from cardwatch.changes.extended import declares_extended
from cardwatch.changes.mode_changes import mode_changes
from cardwatch.changes.policy import Policy
from cardwatch.changes.schema_changes import schema_changes
from cardwatch.changes.skill_changes import behaviour_changes, endless_withdrawals, pair_skills, roster_changes
from cardwatch.changes.snapshot import Snapshot
from cardwatch.changes.text_changes import text_changes
from cardwatch.changes.tool_lists import that_count
from cardwatch.changes.trust_changes import trust_changes
from cardwatch.changes.unknown_changes import UnknownComparer
from cardwatch.changes.unstated_changes import unstated_changes
from cardwatch.proofs.interface import Prover

NO_POLICY = Policy()
_LOSSES = ("skill-removed", "skill-renamed")


def _content_changes(before: Snapshot, after: Snapshot, prover: Prover, policy: Policy, now: float) -> list[Change]:
    old, new = before.card, after.card
    pairs = pair_skills(old, new)
    laid_out_anew = not same_layout(old, new)
    moved = laid_out_anew or before.served_at != after.served_at
    found: list[Change] = []
    # Each part has the path that holds all it could find. They are generators, so the last ones see `found` filled.
    parts: list[tuple[str, str, Iterable[Change]]] = [
        ("origin", "/origin", card_changes.origin_changes(before, after)),
        ("skills", "/skills", roster_changes(old, new)),
        ("withdrawals", "", endless_withdrawals(old, new, now)),
        ("endpoints", "", listed_changes(old, new)),
        ("destinations", "", destination_changes(before, after) if moved else ()),
        ("auth", "", auth_changes(old, new, pairs)),
        ("schemas", "/skills", schema_changes(before, after, prover, pairs)),
        ("behaviour", "/skills", (each for pair in pairs for each in behaviour_changes(*pair))),
        ("text", "", text_changes(before, after, pairs, policy)),
        ("modes", "", mode_changes(old, new, pairs)),
        ("capabilities", "", card_changes.capability_changes(old, new)),
        ("limits", "", card_changes.service_changes(old, new)),
        ("identity", "", card_changes.identity_changes(old, new)),
        ("version", "/version", card_changes.version_changes(old, new)),
        ("spelling", "/spelling", spelling_changes(before, after) if laid_out_anew else ()),
        ("halves", "", half_changes(old, new, found) if laid_out_anew else ()),
        ("unstated values", "", unstated_changes(old, new, found)),
        ("members", "", UnknownComparer(before, after, policy, found).changes(pairs)),
    ]
    for part, path, changes in parts:
        news: list[Change] = []
        try:
            news.extend(changes)
        except Exception as error:  # a card built to trip one part must not hide what the others find
            summary = f"the {part} could not be compared: {error!r}"
            news.append(change("comparison-failed", path, summary, unfinished=True))
        found += news
    return found


def _wording(snapshot: Snapshot, policy: Policy) -> set[tuple[str, object]]:
    written = leaves(snapshot.card.document, indexed=False)
    return {leaf for leaf in written if not leaf[0].startswith("/signatures") and not policy.ignores(leaf[0])}


def ranked(changes: Iterable[Change]) -> list[Change]:
    """Worst first, one for each rule and path."""
    distinct: dict[tuple[str, str], Change] = {}
    for each in changes:
        distinct.setdefault(each.key, each)
    return sorted(distinct.values(), key=lambda each: each.level.rank)


def _view_changes(old: Snapshot, new: Snapshot, prover: Prover, policy: Policy, now: float) -> list[Change]:
    found = _content_changes(old, new, prover, policy, now)
    if not found and _wording(old, policy) != _wording(new, policy):
        return [change("card-respelled", "", "the card says the same in another spelling")]
    return found


def _left_to_the_public_card(old: Snapshot, new: Snapshot) -> list[Change]:
    """A client with credentials takes the extended card in place of the public one, and so loses these skills."""
    if not (old.extended and new.extended):
        return []
    lost = old.extended.card.skills_by_id.keys() - new.extended.card.skills_by_id.keys()
    public = old.public.card.skills_by_id.keys() & new.public.card.skills_by_id.keys()
    return [
        change("skill-removed", skill_path(id_), f"skill {id_} was removed from the extended card", id_)
        for id_ in sorted((lost & public) - set(new.card.availability.withdrawn))
    ]


def _extended_changes(old: Snapshot, new: Snapshot, prover: Prover, policy: Policy, now: float) -> list[Change]:
    """Not having seen an extended card says nothing of it."""
    if not new.extended:
        dropped = old.extended and not declares_extended(new.card)
        return list(roster_changes(old.card, new.card)) if dropped else []
    found = _view_changes(old.inside, new.inside, prover, policy, now) + _left_to_the_public_card(old, new)
    if old.extended:  # only the public card's word on having an extended one counts
        return [each for each in found if each.path != "/capabilities/extendedAgentCard"]
    # At first sight it differs from the public card, but has not changed. Only what it brings in is judged.
    brought = [each for each in found if area_of(each) in ("destinations", "text") or each.unfinished]
    return brought + [each for each in found if each.rule == "skill-added"]


def _of_both(inside: list[Change], public: list[Change]) -> list[Change]:
    """One alert stands for a rule and path, so where the two cards changed differently it has to tell of both."""
    outside = {each.key: each for each in reversed(public)}

    def told(own: Change) -> Change:
        other = outside.get(own.key, own)
        if other.after == own.after or other.summary == own.summary:
            return own
        return replace(own, summary=f"{other.summary}; on the extended card, {own.summary}")

    return [*map(told, inside), *public]


def compare_content(
    old: Snapshot, new: Snapshot, prover: Prover, policy: Policy = NO_POLICY, *, now: float | None = None
) -> list[Change]:
    """What the cards say, leaving aside who signed them."""
    now = time.time() if now is None else now
    found = _view_changes(old.public, new.public, prover, policy, now)
    if old.extended or new.extended:
        served = {*new.card.skills_by_id, *new.card.availability.withdrawn}
        inside = _extended_changes(old, new, prover, policy, now)
        # The two views may guess differently at whether a lost skill was renamed.
        settled = served | {each.skills[0] for each in inside if each.rule in _LOSSES}
        found = _of_both(inside, [each for each in found if not (each.rule in _LOSSES and each.skills[0] in settled)])
    changes = policy.apply(found)
    changes += policy.apply(card_changes.honesty_remarks(old.card, new.card, changes, now))
    return ranked(that_count(changes, old.card, new.card))


def compare(
    old: Snapshot, new: Snapshot, prover: Prover, policy: Policy = NO_POLICY, *, now: float | None = None
) -> list[Change]:
    return ranked(policy.apply(trust_changes(old, new, None)) + compare_content(old, new, prover, policy, now=now))
