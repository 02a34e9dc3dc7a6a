"""Needs, declared and seen, and the tokens of the guards that see them, at a small and a tenfold size."""

import time

from cardwatch import Registry
from cardwatch.changes.needs import Need
from cardwatch.store.usage import Call
from cardwatch.watch.claims import location
from cardwatch.watch.seen_needs import learn, read_claims
from tests.benchmarks.features import large_card
from tests.benchmarks.fleet import served_fleet
from tests.benchmarks.measure import CARDWATCH, commands_in, percentile, report_two_sizes, seconds
from tests.support.cards import save
from tests.support.terminal import terminal


def _report_calls(store, peers):
    """Each caller uses ten peers, and one endpoint that is not watched."""
    read_claims(store, store.needs.claims.outdated(-1))
    for caller in range(peers // 10):
        endpoints = [
            f"https://a{number}.harbour.test/a2a" for number in (*range(caller, peers, peers // 10), -caller - 1)
        ]
        learn(store, f"caller-{caller}", [Call(each, "", "", "", location(each), 5, time.time()) for each in endpoints])


def _listing(registry, command, peers):
    _report_calls(registry.store, peers)
    yield "library: 10,000 seen needs", seconds(registry.needs.states)
    assert len(registry.needs.states()) == peers
    yield "needs, 10,000 seen", command("needs")
    yield "needs --unwatched, 1,000 endpoints", command("needs", "--unwatched")
    with registry.store.transaction():
        for peer in registry.agents.all():
            registry.store.needs.save(peer.id, Need("planner", peer.name, binding="JSONRPC"))
    yield "library: 10,000 more that state terms, first reading", seconds(registry.needs.states)
    yield "library: the same, later readings", seconds(registry.needs.states)
    yield "needs, those 20,000", command("needs")
    yield "need, one more", command("need", "auditor", peer.name)


def _dashboard(env):
    with terminal(CARDWATCH, "--read-only", env=env) as screen:
        screen.wait_for("Needed by")
        yield (
            "dashboard: the Needs view opens on those 20,000",
            screen.seconds_to_draw("5", "DEPENDS ON", "▌.* (declared|seen) "),
        )
        yield "dashboard: moving in it, p95", percentile([screen.seconds_to_draw("j", "▌") for _ in range(20)], 0.95)


def _tokens(registry, command, count):
    with registry.store.transaction():
        first, *_ = [registry.tokens.new(f"caller-{number}")[0] for number in range(count)]
    yield "token new, beside 1,000", command("token", "new", "planner")
    yield "token list", command("token", "list")
    yield "token revoke", command("token", "revoke", first.id)
    assert len(registry.tokens.all()) == count


def _gate(home, command, skills):
    old, new = save(home / "old.json", card := large_card(skills)), home / "new.json"
    save(new, card | {"skills": large_card(skills, 50)["skills"][: skills // 10] + card["skills"][skills // 10 :]})
    needs = (
        f'[[needs]]\nagent = "caller-{number}"\npeer = "desk"\nskill = "{skill["id"]}"\nsamples = [{{count = 60}}]'
        for number, skill in enumerate(card["skills"])
    )
    (export := home / "export.toml").write_text("\n".join(['[peers.desk]\naddress = "https://desk.test"', *needs]))
    yield "diff, 200 of 2,000 schemas narrowed", command("diff", old, new)
    yield "the same with --needs, 2,000 with samples", command("diff", old, new, "--needs", export, "--peer", "desk")


def run(folder):
    def rows_at(tenths):
        home, peers = folder / f"home-{tenths}", 1000 * tenths
        command = commands_in(env := fleet.environment(home))
        fleet.enrol(home, peers)
        with Registry(home) as registry:
            yield from _listing(registry, command, peers)
            yield from _dashboard(env)
            yield from _tokens(registry, command, peers // 10)
        yield from _gate(home, command, peers // 5)

    with served_fleet(folder, origins=10) as fleet:
        report_two_sizes(rows_at)
