"""The engine over time: lateness beside hanging peers, and a week of polls."""

import math
import random
import resource
import signal
import subprocess
import sys
import time

from cardwatch import Registry
from cardwatch.net.certificates import Certificate
from cardwatch.times import DAY, MINUTE
from cardwatch.watch.pacing import UNCONDITIONAL_EVERY
from cardwatch.watch.recorder import record
from cardwatch.watch.results import Answer, PollResult, Unchanged
from tests.benchmarks.fleet import FIRST_PORT, served_fleet
from tests.benchmarks.measure import (
    CARDWATCH,
    engine,
    environment,
    process_seconds,
    report,
    serving,
)
from tests.support.servers import CARD, free_port


def spread_schedule(registry, interval, lead=5):
    """As in a registry that has been running for a while. Returns when the first is due, which leaves time to start."""
    store, pick, start = registry.store, random.Random(1), time.time() + lead
    with store.transaction():
        for target in store.polls.unpaused_targets():
            due, count = start + pick.uniform(0, interval), UNCONDITIONAL_EVERY + pick.randrange(UNCONDITIONAL_EVERY)
            store.polls.update(target.id, interval=interval, due=due, count=count)
    return start


def worst_lateness(registry, seconds, ignored=()):
    """From when a poll is due until its result is stored, so the reply's own time is in it."""
    worst, end = 0.0, time.monotonic() + seconds
    while time.monotonic() < end:
        now = time.time()
        worst = max(
            [worst, *(now - due for id_, due in registry.store.polls.due(now, len(ignored) + 1) if id_ not in ignored)]
        )
        time.sleep(0.05)
    return worst


def lateness(folder, peers=2000, interval=10):
    home, urls = folder / "home", folder / "urls.txt"
    urls.write_text("\n".join(f"http://127.0.0.1:{FIRST_PORT + peer}{CARD}" for peer in range(peers)))
    command = sys.executable, "-m", "tests.benchmarks.slow_origins", peers
    with serving(*command, port=FIRST_PORT + peers - 1, stdout=subprocess.PIPE) as origins, Registry(home) as registry:
        process_seconds(CARDWATCH, "import", urls, env=environment(home))
        process_seconds(CARDWATCH, "poll", env=environment(home))
        targets = registry.store.polls.unpaused_targets()
        hanging = {each.id for each in targets if (int(each.url.split("/")[2].split(":")[1]) - FIRST_PORT) % 10 == 0}
        origins.send_signal(signal.SIGUSR1)
        spread_schedule(registry, interval)
        with engine(home, free_port(), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))):
            worst = worst_lateness(registry, 5 * interval, hanging)
        failing = {each.id for each in registry.store.polls.unpaused_targets() if each.failures}
        assert failing == hanging, f"{len(failing - hanging)} healthy peers failed"
        origins.terminate()
        most = int(origins.stdout.read())
    report(
        "2,000 origins, a tenth hanging, 1,024 files: worst lateness",
        worst,
        f"at most {most} connections to one origin",
    )


def _unchanged(target, milliseconds):
    certificate = Certificate(math.inf, math.inf, target.certificate)
    answer = Answer(milliseconds, target.etag, target.modified, {}, certificate=certificate)
    return PollResult(target, time.time(), Unchanged(answer))


def week(folder, peers=200):
    home, pick = folder / "home", random.Random(1)
    with served_fleet(folder, origins=10, cards=peers) as fleet:
        fleet.enrol(home, peers)
    with Registry(home) as registry:
        targets, sizes = registry.store.polls.unpaused_targets(), []
        for _ in range(7):
            for _ in range(DAY // MINUTE):
                outcomes = [_unchanged(each, pick.randint(5, 2000)) for each in targets]
                record(registry.store, registry.config.policy, outcomes)
            registry.store.database.close()  # which folds the write-ahead log into the file
            sizes.append(registry.home.database.stat().st_size)
        assert min(each.polls for each in registry.store.polls.unpaused_targets()) > 7 * DAY // MINUTE
    report(
        f"database after a week of unchanged polls of {peers} peers",
        f"{sizes[-1] // 1024} KiB",
        f"{sizes[0] // 1024} KiB after the first day",
    )
