"""The dashboard on a real terminal: with 10,000 peers while the engine sweeps, then at other large inputs.

Each time runs from the key until what it asked for is drawn.
"""

import re
import statistics
import sys
import time

from cardwatch import Registry
from cardwatch_tui.live.fleet import Fleet
from tests.benchmarks.engine import spread_schedule
from tests.benchmarks.features import add_revisions, large_card
from tests.benchmarks.fleet import generated_card, served_fleet
from tests.benchmarks.measure import (
    ALTERNATIVES,
    CARDWATCH,
    beside,
    cpu_seconds,
    engine,
    percentile,
    process_seconds,
    report,
)
from tests.support.servers import free_port
from tests.support.terminal import terminal

PEERS = 10_000
_BACKSPACE = "\x7f"
_PEER_ROW = "● ok .* unsigned +4 "


def _cursor_on(text):
    return f"▌.* {re.escape(text)} "


def _first_frames(env, first_row):
    """In turns, so that both meet the same load."""

    def once(command, pattern):
        started = time.perf_counter()
        with terminal(*command, env=env) as screen:
            screen.wait_for(pattern)
            return time.perf_counter() - started

    empty = [sys.executable, ALTERNATIVES / "empty_app.py"]
    pairs = [(once([CARDWATCH], _cursor_on(first_row)), once(empty, "ready")) for _ in range(7)]
    return map(statistics.median, zip(*pairs, strict=True))


def _idle_share(screen, seconds=20):
    screen.settle(2, 2)
    before, started = cpu_seconds(screen.process.pid), time.monotonic()
    screen.settle(seconds, seconds)
    return (cpu_seconds(screen.process.pid) - before) / (time.monotonic() - started)


def _filtering(screen, peers):
    """Each key changes which peers are listed."""
    words, typed = list(map(Fleet().words_of, peers)), ""
    screen.seconds_to_draw("/", "inverts")
    for key in "".join(digits + _BACKSPACE * 3 for digits in ("345", "968", "853", "496", "639", "584", "938", "465")):
        typed = typed[:-1] if key == _BACKSPACE else typed + key
        count = f"{sum(typed in each for each in words):,}/" if typed else ""
        yield screen.seconds_to_draw(key, f"Peers {count}{PEERS:,} ", _PEER_ROW)
    screen.seconds_to_draw("\r", "faults")


def _keys(screen, peers):
    yield "moving", [screen.seconds_to_draw("j", _cursor_on(peer.name)) for peer in peers[1:81]]
    yield "filtering", list(_filtering(screen, peers))
    views = {"2": "▌.* breaking", "3": "No card of ours", "4": "▌.* Takes one", "1": _PEER_ROW}
    yield "switching view", [screen.seconds_to_draw(*view) for view in list(views.items()) * 25]


def _opening_large_alerts(screen, alerts):
    """Each key moves to another alert, while the one before is still being read and compared."""
    report("the diff of two 1 MiB cards is on screen", screen.seconds_to_draw("2", "Diff  revision 1 → 2"))
    during = [screen.seconds_to_draw("j", f"· alert {alert.id} ", "▌") for alert in alerts[1:31]]
    report("slowest key while alerts of two 1 MiB cards open", max(during))
    screen.seconds_to_draw("1", _PEER_ROW)


def _many_peers(fleet, home):
    env = fleet.environment(home)
    fleet.put(1, generated_card(1, skills=2000, description="x" * 400_000))
    fleet.enrol(home, PEERS)
    fleet.put(1, generated_card(3, skills=2000, description="y" * 400_000))
    process_seconds(CARDWATCH, "poll", env=env)
    with Registry(home) as registry:
        peers, alerts = registry.agents.all(), registry.alerts.inbox()
        spread_schedule(registry, 60)
    with engine(home, free_port(), env=env):
        time.sleep(6)
        ours, empty = _first_frames(env, peers[0].name)
        beside("first frame with peers on it", ours, "an empty Textual app", empty)
        with terminal(CARDWATCH, env=env) as screen:
            screen.wait_for("Open alerts")
            report("while no card changes", f"{_idle_share(screen):.1%}", "of a core")
            _opening_large_alerts(screen, alerts)
            for work, times in _keys(screen, peers):
                report(f"key to frame, {work}: p95", percentile(times, 0.95))


def _large_inputs(fleet, home):
    env = fleet.environment(home)
    for skills in (11, 1):
        for number in range(1000):
            fleet.put(number, generated_card(number, skills))
        fleet.put(1000, large_card(2000))
        fleet.enrol(home, 1001)
    with Registry(home) as registry:
        first, *_, large = registry.agents.all()
        add_revisions(registry, first.name, 4998)
        alerts = registry.alerts.inbox()
    with terminal(CARDWATCH, "--read-only", env=env) as screen:
        screen.wait_for("Open alerts")
        for work, keys, *patterns in (
            ("open a timeline of 5,000 revisions", "hh", "▌ +5000 ", "Revision 4999 → 5000"),
            ("compare its first and last", "\r G", "Revision 1 → 5000"),
            ("open an inbox of 10,000 alerts", "2", "Alerts 10,000 ", "▌.* breaking"),
            ("go to its last alert", "G", f"· alert {alerts[-1].id} ", "Diff"),
            ("filter it", "/!9", "Alerts [0-9,]+/10,000 ", "▲ breaking"),
            ("", "\r1", "Peers 1,001 "),
            ("", "ll", "Open alerts"),
            ("open a card of 2,000 skills", "G", _cursor_on(large.name), "and 1,988 more"),
            ("list its skills, with the first schema", "l", "DESCRIPTION", "count +integer"),
        ):
            taken = screen.seconds_to_draw(keys, *patterns)
            if work:
                report(work, taken)


def run(folder):
    with served_fleet(folder) as fleet:
        _many_peers(fleet, folder / "many")
        _large_inputs(fleet, folder / "large")
