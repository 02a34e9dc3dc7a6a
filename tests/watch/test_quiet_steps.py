"""If each step of a history is quiet through the live poller, so is the diff of any two of its cards."""

import copy
import json
import random

import pytest

from cardwatch.changes.rules import Level
from tests.support.mutations import RICH_CARDS, places

VALUES = [
    *("", None, [], {}, True, False, 3, "1.0.0", "sync", "async", "Books a crossing."),
    *("https://ferries.harbour.test/other", "https://id.harbour.test/token2", "http://elsewhere.test/token"),
]
WALKS, STEPS = 4, 40


def edited(document, spare, pick):
    """One small edit. What was deleted is kept in `spare`, and may come back changed."""
    document = copy.deepcopy(document)
    parent, key = pick.choice(list(places(document)))
    action = pick.choice(["delete", "delete", "replace", "copy", "bring back", "bring back"])
    if action == "delete":
        spare.append((key, parent.pop(key)))
    elif action == "replace":
        parent[key] = copy.deepcopy(pick.choice(VALUES))
    elif action == "copy" and isinstance(parent, list):
        parent.insert(pick.randrange(len(parent) + 1), copy.deepcopy(parent[key]))
    elif spare and isinstance(parent, dict) and isinstance((back := pick.choice(spare))[0], str):
        parent[back[0]] = copy.deepcopy(pick.choice([back[1], *VALUES]))
    return document


def loud(changes):
    return [each.summary for each in changes if each.level.at_least(Level.REVIEW)]


def walk_quietly(peer, registry, document, pick):
    peer.start(document)
    spare, run = [], [registry.agents.snapshot("ferries")]
    for _ in range(STEPS):
        candidate = edited(document, spare, pick)
        peer.serve(candidate)
        if peer.agent.status not in ("ok", "degraded") or loud(a.change for a in peer.alerts if not a.undone):
            peer.serve(document)
            continue
        document, latest = candidate, registry.agents.snapshot("ferries")
        if latest.body == run[-1].body:
            continue
        for earlier in run:
            assert loud(registry.documents.compare(earlier, latest)) == [], (earlier.body, latest.body)
        run.append(latest)
    return len(run)


@pytest.mark.parametrize("walk", range(WALKS))
def test_quiet_steps_never_add_up_to_a_loud_diff(peer, registry, walk):
    cards = [card for card in RICH_CARDS if "$ref" not in json.dumps(card)]
    assert walk_quietly(peer, registry, cards[walk % len(cards)], random.Random(walk)) > 3
