from cardwatch.changes.needs import Need
from cardwatch.store.settings import Settings
from tests.support.cards import card_v1
from tests.support.dashboard import SMALL, booking, dashboard
from tests.support.servers import Page

NAMES = ("alpha", "beta", "gamma")


async def three(peers):
    await peers.add("alpha", card_v1("book", version="1.10.0"), Settings(labels=("payments",)))
    await peers.add("beta", card_v1("translate-text", version="1.9.0"))
    await peers.add("gamma", card_v1("book", "cancel", version="2.0.0"))


async def listed(operator, *names):
    await operator.until(lambda: operator.order_of(*NAMES) == list(names))


async def test_the_worst_leads_and_the_cursor_stays_on_its_agent(registry, peers):
    await three(peers)
    async with dashboard(registry) as operator:
        await listed(operator, *NAMES)
        await operator.press("j")
        await peers.change("gamma", card_v1("book", version="2.0.0"))
        await listed(operator, "gamma", "alpha", "beta")
        assert "beta" in operator.cursor_row
        await operator.press("g")
        await operator.see("Open alerts", "▲ breaking")
        await operator.until(
            lambda: "gamma  ▲ breaking     skill cancel" in operator.text.partition("Recent changes")[2]
        )
        await operator.press("f")
        await listed(operator, "gamma")
        await operator.see("Peers 1/3 · faults only")
        await operator.press("escape", "V")
        await listed(operator, "beta", "alpha", "gamma")
        await operator.press("V")
        await listed(operator, "gamma", "alpha", "beta")
        await operator.click_on("NAME")
        await listed(operator, *NAMES)
        await operator.click_on("beta")
        assert "beta" in operator.cursor_row


async def test_the_filter_takes_words_and_terms_as_they_are_typed(registry, peers):
    await three(peers)
    registry.peers.pause(["gamma"])
    async with dashboard(registry, SMALL) as operator:
        for typed, names in {
            "ALP": ["alpha"],
            "!alp": ["gamma", "beta"],
            "status:pau": ["gamma"],
            "label:pay trust:unsigned": ["alpha"],
            "skill:transl": ["beta"],
            "skill:book !status:paused": ["alpha"],
            'q "(': [],
        }.items():
            await operator.type(f"/{typed}")
            await listed(operator, *names)
            await operator.see(f"Peers {len(names)}/3")
            await operator.press("escape")
            await listed(operator, "gamma", "alpha", "beta")


async def test_marked_peers_are_paused_polled_labelled_and_removed_together(registry, peers, site):
    await three(peers)
    async with dashboard(registry) as operator:
        await operator.press("space", "space", "r")
        await operator.told("Polled alpha, beta")
        assert [len(site.requests_for(f"/{name}.json")) for name in NAMES] == [2, 2, 1]
        await operator.press("p")
        await operator.see("‖ 2 paused", "2 marked")
        await operator.press("e")
        await operator.see("Edit 2 peers")
        await operator.press("tab", "x", "enter")
        await operator.told("Saved")
        assert [registry.agents.get(name).settings.labels for name in NAMES] == [("payments", "x"), ("x",), ()]
        await operator.press("x")
        await operator.see("Remove 2 peers?")
        await operator.press("enter")  # the safe answer is the one that has the focus
        await operator.lose("Remove 2 peers?")
        assert len(registry.agents.all()) == 3
        await operator.press("x")
        await operator.see("Remove 2 peers?")
        await operator.press("y")
        await operator.lose("Remove 2 peers?")
        await listed(operator, "gamma")


def _focused_label(operator):
    return operator.app.focused.parent.children[0].content


async def test_a_form_names_the_mistake_and_keeps_what_was_typed(registry, peers, site):
    await peers.add("alpha")
    url = site.put(b"<html></html>", "/late.json")
    async with dashboard(registry, SMALL) as operator:
        await operator.press("a")
        await operator.see("Add a peer")
        await operator.type(url)
        await operator.press("enter")
        await operator.see("× ", "HTML", url)
        site.put(booking(), "/late.json")
        await operator.press("tab")
        await operator.type("alpha")
        await operator.press("enter")
        await operator.see("already an agent named 'alpha'", "“Name”")
        await operator.press("2", "enter")
        await operator.until(lambda: "alpha2" in operator.cursor_row and "Add a peer" not in operator.text)

        await operator.press("e")
        await operator.see("Edit alpha2")
        await operator.press("tab")
        await operator.type("soon")
        await operator.press("enter")
        await operator.see("'soon' is not a duration")
        await operator.press("ctrl+u", "5", "m")
        await operator.click_on("↓ Headers")
        await operator.tab_to("Signature")
        await operator.click_on("[ ] alert unless")
        await operator.press("enter")
        await operator.told("Saved alpha2")
        settings = registry.agents.get("alpha2").settings
        assert (settings.interval, settings.require_signature) == (300, True)


async def test_a_long_error_is_read_to_its_end_and_leads_to_the_field_that_it_names(registry, site):
    for path in ("/.well-known/agent-card.json", "/.well-known/agent.json", "/"):
        site.pages[path] = Page(status=401)
    async with dashboard(registry, SMALL) as operator:
        await operator.press("a")
        await operator.see("Add a peer")
        assert "CA file" not in operator.text
        await operator.type(site.url + "\r")
        await operator.see("× ", "“Headers”", "Cancel")
        await operator.until(lambda: _focused_label(operator) == "Headers")


async def test_a_list_of_addresses_is_imported(registry, peers, tmp_path):
    (tmp_path / "list.txt").write_text("\n".join(peers.serve(name, booking()) for name in NAMES))
    async with dashboard(registry) as operator:
        await operator.press("i")
        await operator.see("Import peers")
        await operator.type(str(tmp_path / "list.txt"))
        await operator.press("enter")
        await operator.see("○ 3 pending", "No card has been read yet")
        await operator.press("right")
        await operator.see("has no card yet")


async def test_each_tab_shows_its_side_of_the_card(registry, peers):
    schemes = {"key": {"apiKeySecurityScheme": {"location": "header", "name": "X-Ferry"}}}
    for version, skills in enumerate((["book"], ["book", "cancel"], ["book", "cancel", "refund"])):
        card = card_v1(*skills, endpoint="http://ferries.test/a2a", securitySchemes=schemes, version=f"1.{version}.0")
        await (peers.change if version else peers.add)("alpha", card)
    async with dashboard(registry, SMALL) as operator:
        await operator.press("enter", "l", "j")
        await operator.see("Does cancel.", "The card gives no schema")
        await operator.press("n")
        await operator.see("Declare a need")
        await operator.type("planner")
        await operator.press("enter")
        await operator.told("planner needs cancel of alpha")
        assert registry.needs.all() == [Need("planner", "alpha", "cancel")]

        for shown in ("apiKey in header X-Ferry", "carries no signature", "/supportedInterfaces/0", "Revision 2 → 3"):
            await operator.press("l")
            await operator.see(shown)
        assert "skill cancel" not in operator.text.partition("Revision 2 → 3")[2]
        await operator.press("space", "G")
        await operator.see("Revision 1 → 3")
        assert all(f"skill {name}" in operator.text.partition("Revision 1 → 3")[2] for name in ("cancel", "refund"))
        await operator.press("y")
        await operator.see('"name": "Ferry Desk",')
        await operator.press("escape")
        await operator.see("Peers 1")


async def test_an_edit_saves_what_was_typed_and_keeps_what_changed_meanwhile(registry, peers):
    await peers.add("alpha")
    async with dashboard(registry, SMALL) as operator:
        await operator.press("e")
        await operator.see("Labels", "↓ Headers, OAuth URL", "Save")
        await operator.click_on("↓ Headers")
        await operator.see("Client cert", "more fields", "Save")
        await operator.elsewhere(registry.peers.edit, "alpha", settings=Settings(labels=("meanwhile",)))
        await operator.click_on("its private key")
        await operator.type("key.pem")
        await operator.press("enter")
        await operator.see("give “Client cert”")
        await operator.until(lambda: _focused_label(operator) == "Client cert")
        await operator.press("tab", "ctrl+u")
        await operator.tab_to("A2A version")
        await operator.type("0.3")
        await operator.tab_to("Needs")
        await operator.see("↑ ")
        await operator.tab_to("Rule levels")
        await operator.type("skill-removed=review")
        await operator.press("enter")
        await operator.told("Saved alpha")
    wanted = Settings(labels=("meanwhile",), a2a_version="0.3", levels={"skill-removed": "review"})
    assert registry.agents.get("alpha").settings == wanted


async def test_an_export_asks_before_it_replaces_a_file(registry, peers, tmp_path, monkeypatch):
    await peers.add("alpha")
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "peers.toml").write_text("mine")
    async with dashboard(registry) as operator:
        await operator.press("E")
        await operator.see("Export peers")
        await operator.press("enter")
        await operator.see("again")
        assert file.read_text() == "mine"
        await operator.press("enter")
        await operator.told("Wrote")
    assert file.read_text() == registry.transfer.export()


async def test_a_peer_that_wants_credentials_is_told_where_they_go(registry, peers):
    await peers.add("alpha", booking(description="word " * 5000))
    await peers.change("alpha", card_v1("book", description="word " * 5000))
    await peers.change("alpha", {}, status=401)
    async with dashboard(registry) as operator:
        await operator.see("“Headers”", "Open alerts")
        assert "--header" not in operator.text


async def test_a_burst_of_keys_reaches_the_fields_in_order(registry, peers):
    await peers.add("alpha")
    label = "typed-faster-than-it-is-drawn" * 5
    async with dashboard(registry) as operator:
        await operator.press("e")
        await operator.see("Edit alpha")
        await operator.type(f"\t\t\t\t{label}\r")
        await operator.told("Saved alpha")
    assert registry.agents.get("alpha").settings.labels == (label,)
