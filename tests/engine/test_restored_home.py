from cardwatch import Registry
from tests.support.cards import card_v1
from tests.support.commands import eventually
from tests.support.owning import running_engine


def test_an_engine_in_a_home_that_is_restored_elsewhere_finds_its_secrets(site, tmp_path):
    with Registry(tmp_path / "old") as registry:
        registry.peers.add(site.put(card_v1(), "/card.json") + "?api_key=s3cret-of-ours", "ferries")
    home = (tmp_path / "old").rename(tmp_path / "new")
    with running_engine(home), Registry(home) as registry:
        eventually(lambda: str(home) in registry.agents.get("ferries").settings.query["api_key"])
