"""100,000 peers on a calm day, and an operator's commands and keys while all of them fail, recover or change."""

import statistics
import time

from cardwatch import Registry
from cardwatch.times import MINUTE
from tests.benchmarks.engine import spread_schedule, worst_lateness
from tests.benchmarks.fleet import generated_card, served_fleet
from tests.benchmarks.measure import (
    CARDWATCH,
    cpu_seconds,
    engine,
    peak_megabytes,
    percentile,
    process_seconds,
    report,
    setting,
)
from tests.support.cards import save
from tests.support.commands import eventually
from tests.support.servers import free_port
from tests.support.terminal import terminal

PEERS = setting("PEERS", 100_000)
_ORIGINS, _CARDS, _RUNS, _KEYS = 100, 1000, 5, 40


def _operate(env, screen, peer):
    commands = {"degrade": "desk", "restore": "desk", "accept": peer}
    rounds = [[process_seconds(CARDWATCH, *command, env=env) for command in commands.items()] for _ in range(_RUNS)]
    times = dict(zip(commands, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    keys = []
    for _ in range(_KEYS // 2):
        for key, drawn in (("3", "▌.* desk"), ("1", f"Peers {PEERS:,} ")):
            keys.append(screen.seconds_to_draw(key, drawn))
            screen.settle(0.1, 0.1)
    return times | {"a key in the dashboard, p95": percentile(keys, 0.95)}


def _calm_day(registry, pid, seconds=20):
    starting, before = worst_lateness(registry, seconds), cpu_seconds(pid)
    worst, share = worst_lateness(registry, seconds), (cpu_seconds(pid) - before) / seconds
    assert not registry.store.database.value("SELECT count(*) FROM polls WHERE failures")
    report(f"{PEERS:,} peers every 60 s: worst lateness in the first {seconds} s", starting)
    note = f"{share:.0%} of a core, {peak_megabytes(pid)} MB at the peak"
    report(f"{PEERS:,} peers every 60 s: worst lateness in the next {seconds} s", worst, note)


def _storms(fleet, database):
    """Each makes every peer due at once. For the outage, each has failed twice already."""
    www, away = fleet.folder / "www", fleet.folder / "away"
    www.rename(away)
    database.write("UPDATE polls SET failures = 2, failing_since = ?1, due = ?1", time.time())
    yield "fail"
    eventually(lambda: not database.value("SELECT count(*) FROM polls WHERE failures < 3"), 10 * MINUTE)
    away.rename(www)
    database.write("UPDATE polls SET due = ?", time.time())
    yield "recover"
    eventually(lambda: not database.value("SELECT count(*) FROM polls WHERE failures"), 10 * MINUTE)
    for number in range(_CARDS):
        fleet.put(number, generated_card(number, skills=3))
    database.write("UPDATE polls SET due = ?", time.time())
    yield "change"


def run(folder):
    home = folder / "home"
    with served_fleet(folder, origins=_ORIGINS, cards=_CARDS) as fleet, Registry(home) as registry:
        env = fleet.environment(home)
        importing, first = fleet.enrol(home, PEERS)
        report(f"{PEERS:,} peers on {_ORIGINS} origins: import", importing)
        report(f"{PEERS:,} peers: first sweep", first)
        process_seconds(CARDWATCH, "own", save(folder / "desk.json", generated_card(1)), "--name", "desk", env=env)
        peer = registry.store.agents.by_id(1).name
        spread_schedule(registry, MINUTE)
        with engine(home, free_port(), env=env) as process, terminal(CARDWATCH, env=env) as screen:
            screen.wait_for(f"Peers {PEERS:,} ")
            _calm_day(registry, process.pid)
            calm = _operate(env, screen, peer)
            for storm in _storms(fleet, registry.store.database):
                for work, taken in _operate(env, screen, peer).items():
                    report(f"{PEERS:,} peers {storm}: {work}", taken, f"{taken / calm[work]:.1f}x a calm day")
