"""What a released cardwatch stored opens, whole, in every later one. The folders under `released` never change."""

import shutil
from pathlib import Path

import pytest

from cardwatch.store.database import FORMAT_VERSION

RELEASED = sorted(Path(__file__).with_name("released").iterdir())


def test_the_current_format_has_its_fixture():
    assert [folder.name for folder in RELEASED] == [f"format-{number}" for number in range(1, FORMAT_VERSION + 1)]


@pytest.mark.parametrize("released", RELEASED, ids=lambda folder: folder.name)
def test_a_released_registry_opens_whole(cardwatch, home, released):
    shutil.copytree(released, home)
    agents = {each["name"]: each for each in cardwatch.json("list")}
    assert {name: (each["kind"], each["status"], each["trust"]) for name, each in agents.items()} == {
        "ferries": ("peer", "paused", "verified"),
        "desk": ("owned", "degraded", "verified"),
    }
    assert agents["ferries"]["labels"] == ["travel"]
    assert [(each["revision"], each["baseline"]) for each in cardwatch.json("history", "ferries")] == [
        (2, False),
        (1, True),
    ]
    assert cardwatch.json("show", "ferries@1")[0]["skills"][0]["input_schema"]["properties"]["seats"]["maximum"] == 120
    (alert,) = cardwatch.json("alerts")
    assert (alert["rule"], alert["affects"], alert["note"]) == ("input-narrowed", ["planner"], "asked their team")
    assert [each["sample"] for each in alert["failing_samples"]] == [{"seats": 110}]
    assert {hit["name"] for hit in cardwatch.json("search", "book")} == {"ferries", "desk"}
    assert [channel["waiting"] for channel in cardwatch.json("notify", "list")] == [1]
    assert 'Authorization = "Bearer env:FERRY_TOKEN"' in cardwatch("export").out
    actions = [each["action"] for revision in cardwatch.json("history", "desk") for each in revision["publications"]]
    assert actions == ["degrade", "publish", "own"]

    cardwatch("accept", "ferries")
    cardwatch("restore", "desk", code=1)  # it is restored and signed with the stored key, but no engine serves it
    (card,) = cardwatch.json("show", "desk")
    assert (card["version"], card["available"], card["trust"]) == ("2.0.0", True, "verified")
