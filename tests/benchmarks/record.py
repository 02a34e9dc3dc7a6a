"""The timeline and reports, with a million events on 10,000 peers."""

import statistics
import time

from cardwatch import Registry
from cardwatch.store.settings import Settings
from cardwatch.times import DAY
from tests.benchmarks.measure import CARDWATCH, commands_in, environment, percentile, report_two_sizes, seconds
from tests.support.terminal import terminal

_NUMBERS = "WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < ?1)"


def _fill(registry, peers):
    """Within the month, each peer has twenty outages and five breaks, which would make about a hundred events."""
    write, began, month = registry.store.database.write, time.time() - 30 * DAY, 30.0 * DAY
    settings = Settings(paused=True).dump()
    registry.store.agents.add_peers(
        [(f"peer-{n}", "http://127.0.0.1/", settings, 60, None, "", 0) for n in range(peers)]
    )
    peer, at = f"n % {peers} + 1", f"{began} + n * {month} / ?1"
    write(
        f"""{_NUMBERS} INSERT INTO events (at, agent_id, agent, event, actor, summary)
        SELECT {at}, {peer}, 'peer-' || (n % {peers}), 'down', 'engine', 'it refused the connection' FROM numbers""",
        100 * peers,
    )
    write("INSERT INTO spans (agent_id, state, began) SELECT id, 'active', ? FROM agents", began)
    write(
        f"""{_NUMBERS} INSERT INTO spans (agent_id, state, began, ended, outages)
        SELECT {peer}, 'down', {at}, {at} + 300, 1 FROM numbers""",
        20 * peers,
    )
    write(f"{_NUMBERS} INSERT INTO breaks SELECT {peer}, {at}, n % 2, {at} + 900 FROM numbers", 5 * peers)
    write(f"{_NUMBERS} INSERT INTO watching SELECT NULL, {at}, {at} + {DAY} - 60, 'engine' FROM numbers", 30)


def _dashboard(env):
    with terminal(CARDWATCH, env=env) as screen:
        screen.wait_for("▌.* peer-0 ")
        screen.settle(1, 1)
        views = {"Timeline": ("6", "▌.* it refused"), "Peers": ("1", "▌.* peer-0 ")}
        times = [[screen.seconds_to_draw(*view) for view in views.values()] for _ in range(20)]
        yield "dashboard: the Timeline opens for the first time", times[0][0]
        for name, taken in zip(views, zip(*times, strict=True), strict=True):
            yield f"dashboard: switching to {name}, median", statistics.median(taken)
            yield f"dashboard: switching to {name}, p95", percentile(taken[1:], 0.95)
        yield "dashboard: one peer's timeline", screen.seconds_to_draw("L", "▌.* peer-0 .* it refused")


def run(folder):
    def rows_at(tenths):
        home, peers = folder / str(tenths), 1000 * tenths
        command = commands_in(env := environment(home))
        with Registry(home) as registry:
            _fill(registry, peers)
            record = registry.record
            assert len(record.report()) == peers
            yield "library: a month's report on 10,000 peers", seconds(record.report)
            yield "library: one peer's timeline in a million events", seconds(lambda: record.timeline("peer-7"))
        for form in ([], ["--format", "markdown"], ["--format", "csv"], ["--json"]):
            yield " ".join(["report", *form]) + ", a month of 10,000 peers", command("report", *form)
        yield "report of one peer", command("report", "peer-7")
        yield "timeline of one peer", command("timeline", "peer-7")
        yield "timeline --since 24h, 33,000 events", command("timeline", "--since", "24h")
        yield from _dashboard(env)

    report_two_sizes(rows_at)
