"""Owning the card that an agent serves, and degrading it, at a small and a tenfold size."""

from cardwatch import Registry
from cardwatch.publish.state import Degrade
from tests.benchmarks.features import large_card
from tests.benchmarks.measure import CARDWATCH, commands_in, engine, environment, report_two_sizes, seconds
from tests.support.servers import Site, free_port
from tests.support.terminal import terminal


def _card(endpoints, skills, **members):
    card = large_card(skills)
    return (
        card | {"supportedInterfaces": [card["supportedInterfaces"][0] | {"url": url} for url in endpoints]} | members
    )


def _commands(registry, command, site, skills):
    owned, endpoints = registry.owned, [f"{site.url}/east", f"{site.url}/west"]
    yield (
        "own URL, 60 skills, signed",
        command("own", site.put(_card(endpoints, skills)), "--name", "desk", "--new-key", "--yes"),
    )
    with engine(registry.home.path, free_port()):
        site.put(_card(endpoints, skills, version="1.3.0", description="Books more crossings."))
        yield "publish what the agent serves now", command("publish", "desk", "--yes")
        assert owned.contract("desk").version == "1.3.0"
        yield "degrade --drain", command("degrade", "desk", "--drain", endpoints[0])
        assert registry.agents.get("desk").status == "degraded"
        yield "restore", command("restore", "desk")
        drain = Degrade(drained=(endpoints[1],))
        yield "library: drain", seconds(lambda: owned.degrade([owned.preview_degrade("desk", drain)]))
        yield "library: restore", seconds(lambda: owned.restore(["desk"]))
        with terminal(CARDWATCH, env=environment(registry.home.path)) as screen:
            screen.wait_for(r"Owned \(1\)")
            yield "dashboard: the Owned view opens", screen.seconds_to_draw("3", "▌.* desk")
            yield "dashboard: the degrade form, with its preview", screen.seconds_to_draw("d", "Reason", "unavailable")


def run(folder):
    def rows_at(tenths):
        with Registry(home := folder / str(tenths)) as registry:
            yield from _commands(registry, commands_in(environment(home)), site, 6 * tenths)

    site = Site()
    try:
        report_two_sizes(rows_at)
    finally:
        site.stop()
