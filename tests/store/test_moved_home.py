from cardwatch import Registry
from tests.support.cards import card_v1


def test_a_home_that_is_restored_elsewhere_still_sends_and_deletes_its_secrets(site, tmp_path):
    with Registry(tmp_path / "old") as registry:
        registry.peers.add(site.put(card_v1(), "/card.json") + "?api_key=s3cret-of-ours", "ferries")
    (tmp_path / "old").rename(tmp_path / "new")
    site.requests.clear()
    with Registry(tmp_path / "new") as registry:
        registry.peers.poll()
        assert registry.agents.get("ferries").status == "ok"
        assert [each.path for each in site.requests] == ["/card.json?api_key=s3cret-of-ours"]
        registry.peers.pause(["ferries"])
        assert [each.summary for each in registry.record.timeline() if each.event == "settings"] == ["paused"]
        registry.peers.remove(["ferries"])
    assert not list((tmp_path / "new" / "keys").iterdir())
