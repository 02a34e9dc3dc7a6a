"""The CPU that a running engine spends on a poll when each peer has a host of its own, so each poll is a handshake.

Variables named CARDWATCH_BENCH_... change the run. ROWS chooses rows, as in `plain,oauth`, and BESIDE the alternatives.
PEERS, INTERVAL and ROUNDS set the sizes. WRAP is a command to run the engine under, such as a profiler.
"""

import itertools
import json
import os
import shlex
import statistics
import subprocess
import time
from collections import namedtuple

import rfc8785

from cardwatch import Registry
from cardwatch.times import MINUTE
from cardwatch.watch.pacing import JITTER
from tests.benchmarks import exporter
from tests.benchmarks.engine import spread_schedule, worst_lateness
from tests.benchmarks.fleet import generated_card
from tests.benchmarks.hosts import Hosts, handshakes
from tests.benchmarks.measure import (
    CARDWATCH,
    alternative,
    beside,
    cpu_seconds,
    duration,
    engine,
    peak_megabytes,
    process_seconds,
    report,
    setting,
)
from tests.support.servers import CARD, free_port
from tests.support.signing import key_set, make_key

ROWS = {
    "plain": "unchanged cards",
    "no-tickets": "servers that resume no session",
    "changing": "a tenth changing each round",
    "signed": "every card signed",
    "oauth": "OAuth",
}

Span = namedtuple("Span", "began ended cpu servers_cpu lateness")


def _label(hosts, row):
    return ROWS[row] + (" on named hosts" if hosts.domain else "")


def _publish(hosts, signed):
    """A signed card names a key set on its own host."""
    for number in range(hosts.count):
        card = generated_card(number)
        if signed:
            key = make_key(f"key-{number}")
            hosts.put(number, key_set(key), "keys.json")
            card["signatures"] = [key.sign(rfc8785.dumps(card), jku=f"{hosts.origin(number)}/jwks.json")]
        hosts.put(number, card)


def _enrol(hosts, home, label, oauth=False):
    """With OAuth, each peer has a scope, and so a token, of its own."""
    lines = []
    for number, url in enumerate(hosts.urls()):
        peer = {"address": url}
        if oauth:
            peer |= {"oauth": hosts.token_url, "oauth_scope": f"agent-{number}"}
            peer |= {"client_id": "watcher", "client_secret": "env:CLIENT_SECRET"}
        lines += [f"[peers.agent-{number}]", *(f"{key} = {json.dumps(value)}" for key, value in peer.items())]
    (listing := hosts.folder / "peers.toml").write_text("\n".join(lines))
    env = hosts.environment(home)
    process_seconds(CARDWATCH, "import", listing, env=env)
    before = sum(os.times()[2:4])
    sweep = process_seconds(CARDWATCH, "poll", env=env)
    cpu = (sum(os.times()[2:4]) - before) / hosts.count
    report(f"{label}: first sweep of {hosts.count:,} peers", sweep, f"{duration(cpu)} of CPU a peer")


def _change_a_tenth(hosts, turn):
    for number in range(turn % 10, hosts.count, 10):
        hosts.put(number, generated_card(number, skills=5, version=f"2.{turn}.0"))


def _rounds(hosts, home, interval, rounds, each_round=lambda: None):
    """Runs an engine. Gives its first round, the steady rounds from the third on, and its peak memory."""

    def used():
        return cpu_seconds(process.pid), sum(cpu_seconds(each.pid) for each in hosts.servers)

    def span(count, length):
        began, before, lateness = time.time(), used(), 0.0
        for _ in range(count):
            each_round()
            lateness = max(lateness, worst_lateness(registry, length))
        return Span(began, time.time(), *(now - then for now, then in zip(used(), before, strict=True)), lateness)

    def all_polled(since):
        while count("SELECT count(*) FROM polls WHERE polled_at < ?", since):
            assert time.time() < since + 10 * interval, "a round never ended"
            time.sleep(interval / 40)

    hosts.forget_requests()
    with Registry(home) as registry:
        count = registry.store.database.value
        first_due = spread_schedule(registry, interval, lead=2 + hosts.count / 10_000)
        with engine(home, free_port(), shlex.split(setting("WRAP", "")), env=hosts.environment(home)) as process:
            time.sleep(max(first_due - time.time(), 0))
            first = span(1, interval * (1 - JITTER))  # no peer is due again before that
            all_polled(first_due)
            all_polled(time.time())  # by now the engine has learnt that these servers close idle connections
            steady, memory = span(rounds, interval), peak_megabytes(process.pid)
        assert (statuses := {agent.status for agent in registry.agents.all()}) == {"ok"}, statuses
        assert not count("SELECT count(*) FROM polls WHERE failures OR link_failures")
    return first, steady, memory


def _polls(requests, span, interval):
    """A change is confirmed by a second request soon after the first, which is not another poll."""
    last, polls = {}, []
    for each in requests:
        assert each.status in (200, 304), each
        if each.path == CARD and each.at - last.get(each.host, 0) > interval / 2:
            last[each.host] = each.at
            polls.append(each)
    return [each for each in polls if span.began <= each.at < span.ended]


def _cost(hosts, span, interval):
    """The CPU seconds a poll, and what nginx saw of those polls."""
    requests = hosts.requests()
    polls = _polls(requests, span, interval)
    assert sum(each.new_connection for each in polls) > 0.9 * len(polls), "connections were kept between polls"
    made = [each for each in requests if each.new_connection and span.began <= each.at < span.ended]
    seen = (
        f"{len(polls):,} polls",
        f"{len(made) / len(polls):.2f} handshakes each",
        handshakes(made),
        f"{statistics.mean(each.status == 200 for each in polls):.0%} with a body",
        f"at most {span.lateness:.1f} s late",
    )
    return span.cpu / len(polls), ", ".join(seen)


def _report(hosts, label, interval, first, steady, memory):
    cost, seen = _cost(hosts, steady, interval)
    report(f"{label}: CPU a poll", cost, seen)
    report(f"{label}: the same in the first round after a start", *_cost(hosts, first, interval))
    report(f"{label}: peers a minute on a core", f"{round(MINUTE / cost, -2):,.0f}", f"{memory} MB at the peak")
    return cost


def _engine_row(hosts, home, row, interval, rounds):
    turns = itertools.count()
    each_round = (lambda: _change_a_tenth(hosts, next(turns))) if row == "changing" else (lambda: None)
    measured = _rounds(hosts, home, interval, rounds, each_round)
    with Registry(home) as registry:
        agents = registry.agents.all()
    changed = sum(agent.revision > 1 for agent in agents)
    assert changed >= hosts.count // 10 if row == "changing" else not changed
    assert all((agent.trust == "unsigned") != (row == "signed") for agent in agents)
    return _report(hosts, _label(hosts, row), interval, *measured)


def _beside_the_exporter(hosts, row, interval, ours):
    if not exporter.PROGRAM:
        report(f"{_label(hosts, row)}: the blackbox exporter", "skipped", "it is not installed")
        return
    theirs, memory, requests = exporter.probe_cost(hosts, interval, oauth=row == "oauth")
    tokens = sum(each.path == "/token" for each in requests)
    seen = f"{handshakes(requests)}, {tokens / hosts.count:.2f} tokens a probe, {memory} MB at the peak"
    report(f"{_label(hosts, row)}: the exporter's CPU a probe", theirs, seen)
    beside(f"{_label(hosts, row)}: CPU a poll", ours, "the blackbox exporter", theirs)


def _beside_the_resolver(hosts, row, interval, ours):
    (listing := hosts.folder / "urls.txt").write_text("\n".join(hosts.urls()))
    command = [*alternative("paced_resolver"), listing, str(interval)]
    hosts.forget_requests()
    theirs = float(subprocess.check_output(command, env=hosts.environment("")))
    report(f"{_label(hosts, row)}: the resolver's CPU a fetch", theirs, handshakes(hosts.requests()))
    beside(f"{_label(hosts, row)}: CPU a poll", ours, "the a2a-sdk resolver", theirs)


def compare(hosts, rows, interval, rounds):
    others = setting("BESIDE", "exporter,resolver").split(",")
    for row in sorted(rows, key=list(ROWS).index):  # the first three follow one another in one registry
        home = hosts.folder / (row if row in ("signed", "oauth") else "plain")
        with hosts.served(tickets=row != "no-tickets", locked=row == "oauth"):
            if not home.exists():
                _publish(hosts, signed=row == "signed")
                _enrol(hosts, home, _label(hosts, row), oauth=row == "oauth")
            ours = _engine_row(hosts, home, row, interval, rounds if row == "plain" else 1)
            if "exporter" in others and row in ("plain", "oauth", "no-tickets"):
                _beside_the_exporter(hosts, row, interval, ours)
            if "resolver" in others and row == "plain" and not hosts.domain:
                _beside_the_resolver(hosts, row, interval, ours)


def run(folder):
    hosts, rows = Hosts(folder, setting("PEERS", 2000)), setting("ROWS", ",".join(ROWS)).split(",")
    compare(hosts, rows, setting("INTERVAL", 6.0), setting("ROUNDS", 2))


def default_interval(folder):
    """At a tenth of the pace, what a process spends on merely being awake counts for much more."""
    compare(Hosts(folder, setting("PEERS", 2000)), ["plain"], setting("INTERVAL", 60.0), setting("ROUNDS", 1))


def scale(folder):
    hosts, home, interval = Hosts(folder, setting("PEERS", 60_000)), folder / "home", setting("INTERVAL", 60.0)
    label = f"{hosts.count:,} hosts every {interval:g} s"
    _publish(hosts, signed=False)
    with hosts.served():
        _enrol(hosts, home, "a host each")
        first, steady, memory = _rounds(hosts, home, interval, setting("ROUNDS", 1))
    _report(hosts, label, interval, first, steady, memory)
    seconds = steady.ended - steady.began
    kept = len(_polls(hosts.requests(), steady, interval)) / (hosts.count * seconds / interval)
    note = f"{kept:.0%} of the polls that were due were made; the servers took {steady.servers_cpu / seconds:.0%}"
    report(f"{label}: share of a core", f"{steady.cpu / seconds:.0%}", note)
