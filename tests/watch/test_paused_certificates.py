import pytest

from cardwatch.store.settings import Settings
from cardwatch.times import DAY
from tests.support.cards import card_v1
from tests.support.certificates import LOOPBACK, issue, presenting


@pytest.mark.parametrize("count", [1, 5])
def test_a_warning_ends_with_a_pause_and_returns_with_the_next_poll(registry, make_site, tmp_path, count):
    root = issue("root", ca=True)
    (tmp_path / "root.pem").write_bytes(root.pem)
    site = make_site(tls=presenting(issue("peer", root, names=[LOOPBACK], since=-85 * DAY, until=5 * DAY)))
    names = [f"pier-{number}" for number in range(count)]
    for name in names:
        registry.peers.add(site.put(card_v1(), f"/{name}.json"), name, Settings(ca=str(tmp_path / "root.pem")))

    def rules():
        registry.peers.poll()
        return [alert.change.rule for alert in registry.alerts.inbox()]

    assert rules() == ["certificate-expiring"]
    registry.peers.pause(names)
    assert rules() == []
    registry.peers.pause(names, paused=False)
    assert rules() == ["certificate-expiring"]
