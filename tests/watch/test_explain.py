from tests.support.cards import card_v1


def test_an_outage_is_not_among_the_changes_of_a_revision(peer, site, registry):
    peer.start(card_v1("book", "cancel")).serve(card_v1("book"))
    site.pages.clear()
    assert peer.poll(3) == ["peer-down", "skill-removed"]
    for alert in peer.alerts:
        rules = {each.rule for each in registry.alerts.explain(alert.id).changes} - {"version-not-bumped"}
        assert rules == {alert.change.rule}
