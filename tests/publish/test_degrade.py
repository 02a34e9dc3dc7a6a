import json
import subprocess
import sys
import time

import pytest

from cardwatch import card_for
from cardwatch.cards.lint import lint_card
from cardwatch.cards.model import AVAILABILITY_EXTENSION, HINTS_EXTENSION
from cardwatch.cards.reader import read_card, read_document
from cardwatch.changes.compare import compare_content
from cardwatch.errors import NotACard
from cardwatch.publish.limits import MAX_CARD_BYTES
from cardwatch.publish.patches import with_degrade
from cardwatch.publish.state import Degrade
from cardwatch.times import HOUR
from tests.support.cards import capability_list, card_v03, card_v1, peer_card, save, snapshot
from tests.support.commands import eventually
from tests.support.ferry_agent import AGENT, TERMS
from tests.support.owning import clock_stopped_at, running_engine
from tests.support.servers import CARD


def availability(desk, path=CARD):
    return read_document(desk.served(path)).availability


def extension(document, uri=AVAILABILITY_EXTENSION):
    (found,) = (each for each in document["capabilities"]["extensions"] if each["uri"] == uri)
    assert not found.get("required")
    return found["params"]


@pytest.mark.parametrize("make", [card_v1, card_v03])
def test_an_official_card_says_it_in_the_extension(desk, make):
    desk.own(make())
    said = desk.cardwatch("degrade", "desk", "--skill", "book", "--calls-per-minute", 5, "--reason", "storm")
    assert extension(desk.served()) == {
        "available": True,
        "reason": "storm",
        "callsPerMinute": 5,
        "withdrawnSkills": ["book"],
    }
    assert [each["id"] for each in desk.served()["skills"]] == ["cancel"]
    assert "no longer see book" in said.err
    assert "will not notice" in said.err


def test_the_other_dialects_say_it_in_their_own_members(desk, tmp_path):
    desk.own(capability_list())
    desk.cardwatch("degrade", "desk", "--skill", "book", "--calls-per-minute", 5, "--unavailable")
    limits = {"requestsPerMinute": 5, "concurrentTasks": 4}
    assert desk.served() == capability_list("cancel", available=False, rateLimit=limits, withdrawnSkills=["book"])

    desk.cardwatch("own", save(tmp_path / "peer.json", peer_card()), "--name", "peer", "--to", desk.root / "peer")
    assert "cannot withdraw one skill" in desk.cardwatch("degrade", "peer", "--skill", "book", code=1).err
    desk.cardwatch("degrade", "peer", "--calls-per-minute", 5, "--unavailable", "--reason", "storm", "--for", "1h")
    limits = {"calls_per_minute": 5, "max_payload_bytes": 65536}
    assert desk.served(f"/peer{CARD}") == peer_card(available=False, limits=limits)


@pytest.mark.parametrize("make", [card_v1, card_v03, capability_list, peer_card])
def test_a_peer_reads_operational_and_restore_undoes_it_exactly(desk, site, peer, make):
    desk.own(make(), *(() if make == peer_card else ("--new-key",)))
    healthy = desk.served() | {"signatures": None}
    peer("add", desk.serve_on(site), "--name", "desk")
    ways = {"unavailable": (), "limit-lowered": ("--calls-per-minute", 5), "skill-withdrawn": ("--skill", "book")}
    for rule, options in list(ways.items())[: 2 if make == peer_card else 3]:
        desk.cardwatch("degrade", "desk", *options)
        assert peer.json("poll")[0]["status"] == desk.cardwatch.json("list")[0]["status"] == "degraded"
        assert [(alert["rule"], alert["level"]) for alert in peer.json("alerts")] == [(rule, "operational")]
        desk.cardwatch("restore", "desk")
        assert desk.served() | {"signatures": None} == healthy
        assert (peer.json("poll")[0]["status"], peer.json("alerts")) == ("ok", [])


def test_real_cards_degrade_to_nothing_worse_than_operational(shared_data, registry):
    checked = 0
    for path in sorted((shared_data / "cards").glob("*.json")):
        try:
            card = read_card(path.read_bytes())
        except NotACard:
            continue
        first = tuple(card.skills_by_id)[:1]
        for degrade in (
            Degrade(True, reason="storm", until=time.time() + 3600),
            Degrade(calls_per_minute=1, skills=first),
        ):
            after = snapshot(with_degrade(card, degrade))
            changes = compare_content(snapshot(card.document), after, registry.prover)
            assert {each.level for each in changes} <= {"operational", "cosmetic"}, (path.name, changes)
            assert (after.card.dialect, bool(after.card.skills)) == (card.dialect, bool(card.skills)), path.name
            if degrade.unavailable:
                assert not after.card.availability.available, path.name
            else:
                assert after.card.limits["calls per minute"] == 1, path.name
                assert not (set(first) & after.card.skills_by_id.keys() and after.card.availability.available)
        checked += 1
    assert checked > 100


def test_withdrawing_the_last_skill_marks_the_card_unavailable_instead(desk):
    desk.own()
    assert "instead" in desk.cardwatch("degrade", "desk", "--skill", "book", "--skill", "cancel").err
    assert (len(desk.served()["skills"]), extension(desk.served())) == (2, {"available": False})


def test_a_withdrawn_skill_leaves_no_invocation_hint_behind(desk):
    desk.own(card_for(AGENT, **TERMS))
    desk.cardwatch("degrade", "desk", "--skill", "book")
    assert [hint["skillId"] for hint in extension(desk.served(), HINTS_EXTENSION)["skills"]] == ["quote_fare"]
    assert lint_card(read_document(desk.served())) == []


def test_a_degrade_never_raises_a_limit(desk):
    desk.own(capability_list())
    assert "already allows only 120" in desk.cardwatch("degrade", "desk", "--calls-per-minute", 500).err
    assert desk.served() == capability_list()


def test_a_second_degrade_brings_nothing_back_unless_it_replaces_the_first(desk):
    desk.own(card_v1("a", "b", "c"))
    desk.cardwatch("degrade", "desk", "--skill", "a", "--reason", "storm")
    assert "--replace" in desk.cardwatch("degrade", "desk", "--skill", "b", "--for", "5m").err
    assert extension(desk.served()) == {"available": True, "reason": "storm", "withdrawnSkills": ["a", "b"]}
    desk.cardwatch("degrade", "desk", "--for", "5m")
    assert (availability(desk).available, bool(availability(desk).until)) == (False, True)
    desk.cardwatch("degrade", "desk", "--calls-per-minute", 5, "--replace")
    assert extension(desk.served()) == {"available": True, "callsPerMinute": 5}


def test_it_ships_no_draft_outlives_publishes_and_reaches_every_major(desk):
    desk.own()
    desk.edit(card_v1("book", "refund", version="2.0.0"))
    desk.cardwatch("degrade", "desk", "--reason", "storm")
    assert desk.served()["version"] == "1.2.0"
    desk.cardwatch("publish", "desk")
    assert [availability(desk, base + CARD).reason for base in ("", "/v1")] == ["storm"] * 2
    desk.cardwatch("degrade", "desk", "--skill", "cancel", "--replace")
    assert [availability(desk, base + CARD).withdrawn for base in ("", "/v1")] == [(), ("cancel",)]
    desk.cardwatch("restore", "desk")
    assert desk.served() == card_v1("book", "refund", version="2.0.0")


def test_nothing_unrelated_holds_a_degrade_up(desk, home, tmp_path):
    desk.own(card_v1(), "--new-key")
    desk.cardwatch("keys", "rotate", "desk")
    desk.cardwatch("own", save(tmp_path / "other.json", card_v1()), "--name", "keyless", "--new-key")
    for lost in (
        home / "keys/cards/desk" / f"{desk.state.keys[0].thumbprint}.json",
        *home.glob("keys/cards/keyless/*"),
    ):
        lost.write_text("{}")
    desk.source.write_text("{")
    (home / "config.toml").write_text("intervall = 5")

    said = desk.cardwatch("degrade", "dsek", "keyless", "desk", "--reason", "bad \udcff\x1b[2J\nbytes", code=2)
    assert availability(desk).reason == "bad \\udcff\\x1b[2J bytes"
    assert desk.registry.agents.snapshot("desk").verdict.trust == "verified"
    assert all(cause in said.err for cause in ("intervall", "no such agent 'dsek'"))
    assert "cannot be read" in said.out and "cannot read the signing key" in said.out


def test_a_missing_ca_file_spoils_only_the_read_back(desk, home, site):
    desk.own(card_v1(), "--url", site.url.replace("http", "https"))
    (home / "config.toml").write_text('ca = "gone.pem"')
    assert desk.cardwatch("degrade", "desk", "--json").json[0]["state"] == "unconfirmed"
    assert not availability(desk).available


@pytest.mark.parametrize(("spare", "options"), [(60_000, ()), (600, ()), (1200, ("--new-key",))])
def test_a_long_reason_never_takes_the_card_past_its_limit(desk, spare, options):
    desk.own(card_v1(description="x" * (MAX_CARD_BYTES - 500 - spare)), *options)
    desk.cardwatch("degrade", "desk", "--reason", "風" * 70_000)
    assert desk.file().stat().st_size <= MAX_CARD_BYTES
    assert not availability(desk).available
    assert availability(desk).reason == "風" * 279 + "…" or spare < 2000


@pytest.mark.parametrize("options", [("--skill", "bok"), ("--calls-per-minute", 0), ("--for", "soon"), ("--dry-run",)])
def test_bad_input_and_a_dry_run_change_nothing(desk, options):
    desk.own()
    desk.cardwatch("degrade", "desk", *options, code=0 if "--dry-run" in options else 2)
    assert (desk.served(), desk.state.degrades) == (card_v1(), {})


def test_a_degrade_survives_a_restart_and_ends_by_itself(desk, home, http):
    desk.own()
    assert "no engine is running" in desk.cardwatch("degrade", "desk", "--for", "1h").err
    with running_engine(home) as url:
        eventually(lambda: http.get(f"{url}/desk{CARD}").status_code == 200)
        assert extension(http.get(f"{url}/desk{CARD}").json())["available"] is False
        desk.cardwatch("degrade", "desk", "--for", "0.3s")
        eventually(lambda: desk.served() == http.get(f"{url}/desk{CARD}").json() == card_v1())
    assert desk.registry.owned.publications("desk")[0][1:4] == ("engine", "timer", "a degrade ended")


def test_poll_ends_a_degrade_where_no_engine_runs(desk):
    desk.own()
    desk.cardwatch("degrade", "desk", "--for", "1h")
    desk.cardwatch("poll")
    assert not availability(desk).available
    with clock_stopped_at(time.time() + HOUR):
        desk.cardwatch("poll")
    assert desk.served() == card_v1()


def test_a_degrade_that_has_ended_is_not_published_again(desk):
    desk.own()
    desk.cardwatch("degrade", "desk", "--for", "1h")
    with clock_stopped_at(time.time() + HOUR):
        desk.cardwatch("publish", "desk")
    assert desk.served() == card_v1()


def test_degrade_loads_no_heavy_library(desk):
    desk.own()
    script = "import sys, cardwatch_tui.cli as cli\ntry: cli.main()\nfinally: print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", script, "degrade", "desk", "--json"], capture_output=True, text=True)
    assert json.loads(done.stdout)[0]["name"] == "desk"
    heavy = "textual rich httpx aiohttp asyncio pydantic joserfc jsonschema jsonschema_rs sqlite_utils watchfiles"
    assert set(heavy.split()) & set(done.stderr.split()) == set()


def test_the_timeline_says_what_a_degrade_took_away(desk):
    desk.own()
    desk.cardwatch("degrade", "desk", "--skill", "book", "--calls-per-minute", "20")
    summary = desk.cardwatch.json("timeline", "desk")[0]["summary"]
    assert summary.startswith("degraded, revision 1: 20 calls a minute, without book")
