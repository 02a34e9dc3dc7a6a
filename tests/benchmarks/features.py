"""Cards, alerts and the registry, at a small and a tenfold size."""

import json
import time

from cardwatch import Registry
from cardwatch.cards.reader import read_card
from cardwatch.changes.rules import Level
from cardwatch.changes.snapshot import Snapshot
from tests.benchmarks.fleet import generated_card, served_fleet
from tests.benchmarks.measure import commands_in, report_two_sizes, seconds
from tests.support.cards import arguments, save


def large_card(skills, most=100):
    card = generated_card(1, skills)
    for number, skill in enumerate(card["skills"]):
        skill["inputSchema"] = arguments(
            "count", count={"type": "integer", "maximum": most + number}, note={"type": "string"}
        )
    return card


def add_revisions(registry, name, count):
    agent = registry.agents.get(name)
    with registry.store.transaction():
        for number in range(count):
            body = json.dumps(generated_card(0, version=f"1.{number}.0")).encode()
            registry.store.revisions.add(
                agent.id, Snapshot(read_card(body), body), time.time(), Level.MINOR, "a skill was added"
            )


def _one_large_card(folder, command, skills):
    old = save(folder / "old.json", large_card(skills))
    narrowed, replaced = (
        save(folder / "narrowed.json", large_card(skills, 50)),
        save(folder / "replaced.json", generated_card(3, skills)),
    )
    yield "show, 2,000 skills", command("show", old, "--json")
    yield "lint, 2,000 skills", command("lint", old)
    yield "diff, 2,000 skills all replaced", command("diff", old, replaced)
    yield "diff, 2,000 schemas all narrowed", command("diff", old, narrowed)
    with Registry(folder / "unused") as registry:
        yield "library: load, 2,000 skills", seconds(lambda: registry.documents.load(str(old)))


def _a_fleet_that_breaks(fleet, home, command, peers):
    for number in range(peers):
        fleet.put(number, generated_card(number, skills=11))
    fleet.enrol(home, peers)
    for number in range(peers):
        fleet.put(number, generated_card(number, skills=1))
    yield "poll, 1,000 cards each losing ten skills", command("poll")
    yield "alerts, 10,000 open", command("alerts")
    yield "alerts --json, 10,000 open", command("alerts", "--json")
    with Registry(home) as registry:
        inbox = registry.alerts.inbox()
        assert len(inbox) == 10 * peers
        yield "library: inbox, 10,000 open", seconds(registry.alerts.inbox)
        yield "library: explain one of them", seconds(lambda: registry.alerts.explain(inbox[0].id))
        yield "library: acknowledge all", seconds(lambda: registry.alerts.acknowledge([alert.id for alert in inbox]))
        name = inbox[0].agent
        yield "accept one peer", command("accept", name)
        add_revisions(registry, name, 5 * peers)
    yield "history, 5,000 revisions", command("history", name)
    yield "diff of the first and the last", command("diff", f"{name}@1", f"{name}@{5 * peers}")


def _a_large_registry(fleet, home, command, peers):
    for number in range(min(peers, 1000)):
        fleet.put(number, generated_card(number))
    yield "import, 10,000 addresses", fleet.enrol(home, peers)[0]
    yield "import again", command("import", fleet.url_list(peers))
    yield "list, 10,000 peers", command("list")
    yield "search, 40,000 skills", command("search", "ref", "invoice")
    with Registry(home) as registry:
        yield "library: search, 40,000 skills", seconds(lambda: registry.agents.search("ref invoice"))
    yield "export, 10,000 peers", command("export")
    yield "backup, 10,000 peers", command("backup", home / "copy.db")
    listing = fleet.url_list(peers)
    listing.write_text("\n".join(map(fleet.url, range(peers // 2))))
    yield "import --prune --dry-run, half of 10,000 peers", command("import", listing, "--prune", "--dry-run")
    with Registry(home) as registry:
        transfer = registry.transfer
        yield "library: plan the same", seconds(lambda: transfer.plan(transfer.read(str(listing)), prune=True))
        yield "import --prune, the same", command("import", listing, "--prune", "--yes")
        assert len(registry.agents.all()) == peers // 2


def run(folder):
    def rows_at(tenths):
        def home_and_command(name):
            home = folder / f"{name}-{tenths}"
            return home, commands_in(fleet.environment(home))

        yield from _one_large_card(folder, home_and_command("files")[1], 200 * tenths)
        yield from _a_fleet_that_breaks(fleet, *home_and_command("breaking"), 100 * tenths)
        yield from _a_large_registry(fleet, *home_and_command("large"), 1000 * tenths)

    with served_fleet(folder, origins=100, cards=1000) as fleet:
        report_two_sizes(rows_at)
