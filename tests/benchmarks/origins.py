"""The CPU that a running engine spends on a poll when each peer has a host of its own, so each poll is a handshake.

Variables named CARDWATCH_BENCH_... change the run. ROWS chooses rows, as in `plain,oauth`, and BESIDE the alternatives.
PEERS, INTERVAL and ROUNDS set the sizes. WRAP is a command to run the engine under, such as a profiler.
"""

import contextlib
import json
import math
import os
import shlex
import subprocess
import sys
import time
from collections import namedtuple

import rfc8785

from cardwatch import Registry
from cardwatch.times import MINUTE
from cardwatch.watch.pacing import JITTER
from tests.benchmarks import exporter
from tests.benchmarks.engine import spread_schedule, worst_lateness
from tests.benchmarks.fleet import generated_card
from tests.benchmarks.hosts import Hosts
from tests.benchmarks.measure import CARDWATCH, beside, cpu_seconds, engine, peak_megabytes, process_seconds, report
from tests.support.servers import CARD, free_port
from tests.support.signing import key_set, make_key

ROWS = {
    "plain": "unchanged cards",
    "signed": "every card signed",
    "oauth": "OAuth",
    "changing": "a tenth changing each round",
    "no-tickets": "servers that resume no session",
}

Span = namedtuple("Span", "began ended cpu servers_cpu lateness")


def _setting(name, default):
    return type(default)(os.environ.get(f"CARDWATCH_BENCH_{name}", default))


def _publish(hosts, signed):
    """A signed card names a key set on its own host."""
    for number in range(hosts.count):
        card = generated_card(number)
        if signed:
            key = make_key(f"key-{number}")
            hosts.put(number, key_set(key), "keys.json")
            card["signatures"] = [key.sign(rfc8785.dumps(card), jku=f"{hosts.origin(number)}/jwks.json")]
        hosts.put(number, card)


def _enrol(hosts, home, oauth):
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
    return process_seconds(CARDWATCH, "import", listing, env=env), process_seconds(CARDWATCH, "poll", env=env)


def _change_a_tenth(hosts, turn):
    for number in range(turn % 10, hosts.count, 10):
        hosts.put(number, generated_card(number, skills=5, version=f"2.{turn}.0"))


@contextlib.contextmanager
def _running(hosts, home, interval):
    """Gives the registry, the engine's pid, and a function that measures the next so many seconds."""

    def used():
        return cpu_seconds(process.pid), sum(cpu_seconds(each.pid) for each in hosts.servers)

    def span(seconds, each_round=lambda: None):
        began, before, lateness = time.time(), used(), 0.0
        for _ in range(rounds := math.ceil(seconds / interval)):
            each_round()
            lateness = max(lateness, worst_lateness(registry, seconds / rounds))
        return Span(began, time.time(), *(now - then for now, then in zip(used(), before, strict=True)), lateness)

    with Registry(home) as registry:
        first_due = spread_schedule(registry, interval, lead=2 + hosts.count / 10_000)
        wrap = shlex.split(_setting("WRAP", ""))
        with engine(home, free_port(), wrap=wrap, env=hosts.environment(home)) as process:
            time.sleep(max(first_due - time.time(), 0))
            yield registry, process.pid, span
        statuses = {agent.status for agent in registry.agents.all()}
        assert statuses == {"ok"}, statuses
        assert not registry.store.database.value("SELECT count(*) FROM polls WHERE failures OR link_failures")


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
    made = sum(span.began <= each.at < span.ended for each in requests)
    new, resumed = sum(each.new_connection for each in polls), sum(each.resumed for each in polls)
    whole = sum(each.status == 200 for each in polls)
    assert new > 0.9 * len(polls), f"only {new} of {len(polls)} polls made a connection"
    seen = (
        f"{len(polls):,} polls, {new / len(polls):.0%} on new connections, {resumed / len(polls):.0%} resumed, {whole / len(polls):.0%} with a body, "
        f"{made / len(polls):.2f} requests a poll, at most {span.lateness:.1f} s late"
    )
    return span.cpu / len(polls), seen


def _engine_row(hosts, row, interval):
    home, turns = hosts.folder / row, iter(range(sys.maxsize))
    each_round = (lambda: _change_a_tenth(hosts, next(turns))) if row == "changing" else (lambda: None)
    _enrol(hosts, home, oauth=row == "oauth")
    hosts.forget_requests()
    with _running(hosts, home, interval) as (registry, pid, span):
        first = span(interval * (1 - JITTER), each_round)
        span(interval * 2 * JITTER)
        steady, memory = span(interval * _setting("ROUNDS", 2), each_round), peak_megabytes(pid)
        changed = sum(agent.revision > 1 for agent in registry.agents.all())
    assert changed >= hosts.count // 10 if row == "changing" else not changed
    cost, seen = _cost(hosts, steady, interval)
    report(f"{ROWS[row]}: CPU a poll", cost, seen)
    report(f"{ROWS[row]}: peers a minute on a core", f"{round(MINUTE / cost, -2):,.0f}", f"{memory} MB at the peak")
    if row != "changing":
        report(f"{ROWS[row]}: the first round after a start", *_cost(hosts, first, interval))
    return cost


def _beside_the_exporter(hosts, row, interval, ours):
    if not exporter.PROGRAM:
        report(f"{ROWS[row]}: the blackbox exporter", "skipped", "it is not installed")
        return
    theirs, memory, requests = exporter.probe_cost(hosts, interval, oauth=row == "oauth")
    resumed, tokens = sum(each.resumed for each in requests), sum(each.path == "/token" for each in requests)
    seen = f"{resumed / len(requests):.0%} resumed, {tokens / hosts.count:.2f} tokens a probe, {memory} MB at the peak"
    report(f"{ROWS[row]}: the exporter's CPU a probe", theirs, seen)
    beside(f"{ROWS[row]}: CPU a poll", ours, "the blackbox exporter", theirs)


def _beside_the_resolver(hosts, row, interval, ours):
    (listing := hosts.folder / "urls.txt").write_text("\n".join(hosts.urls()))
    command = [sys.executable, "-m", "tests.benchmarks.alternatives.paced_resolver", listing, str(interval)]
    theirs = float(subprocess.check_output(command, env=hosts.environment("")))
    beside(f"{ROWS[row]}: CPU a poll", ours, "the a2a-sdk resolver", theirs)


def run(folder):
    hosts, interval = Hosts(folder, _setting("PEERS", 2000)), _setting("INTERVAL", 6.0)
    others = _setting("BESIDE", "exporter,resolver").split(",")
    for row in _setting("ROWS", ",".join(ROWS)).split(","):
        _publish(hosts, signed=row == "signed")
        with hosts.served(tickets=row != "no-tickets", locked=row == "oauth"):
            ours = _engine_row(hosts, row, interval)
            if "exporter" in others and row in ("plain", "oauth", "no-tickets"):
                _beside_the_exporter(hosts, row, interval, ours)
            if "resolver" in others and row == "plain":
                _beside_the_resolver(hosts, row, interval, ours)
