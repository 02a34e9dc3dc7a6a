"""The dashboard on a real terminal, with 10,000 peers while the engine sweeps."""

import contextlib
import fcntl
import os
import pty
import select
import statistics
import struct
import subprocess
import sys
import termios
import time

from cardwatch import Registry
from tests.benchmarks.engine import spread_schedule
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

PEERS = 10_000
_QUIET = 0.12


class Terminal:
    def __init__(self, process, screen):
        self.process, self._screen = process, screen

    def _chunks(self, patience):
        while select.select([self._screen], [], [], patience)[0]:
            yield os.read(self._screen, 1 << 16)

    def wait_for(self, text):
        seen = b""
        for chunk in self._chunks(30):
            seen = seen[-len(text) :] + chunk
            if text.encode() in seen:
                return
        raise AssertionError(f"the screen never showed {text!r}")

    def settle(self, patience=_QUIET):
        for _ in zip(range(1000), self._chunks(patience), strict=False):
            pass

    def seconds_to_frame(self, keys, text="\x1b["):
        """From the key until the text, or by default anything, is drawn."""
        self.settle()
        started = time.perf_counter()
        os.write(self._screen, keys.encode())
        self.wait_for(text)
        return time.perf_counter() - started


@contextlib.contextmanager
def terminal(*command, env):
    screen, inner = pty.openpty()
    fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
    env = env | {"TERM": "xterm-256color", "COLUMNS": "200", "LINES": "50"}
    with subprocess.Popen(command, stdin=inner, stdout=inner, stderr=inner, env=env, start_new_session=True) as process:
        try:
            yield Terminal(process, screen)
        finally:
            process.kill()
    for descriptor in (screen, inner):
        os.close(descriptor)


def _first_frame(*command, text, env):
    def once():
        started = time.perf_counter()
        with terminal(*command, env=env) as screen:
            screen.wait_for(text)
            return time.perf_counter() - started

    return statistics.median(once() for _ in range(5))


def _idle_share(screen, seconds=15):
    screen.settle(1)
    before, end = cpu_seconds(screen.process.pid), time.monotonic() + seconds
    while time.monotonic() < end:
        screen.settle()
    return (cpu_seconds(screen.process.pid) - before) / seconds


def _keys(screen):
    yield "moving", [screen.seconds_to_frame("j") for _ in range(60)]
    screen.seconds_to_frame("/")
    yield "filtering", [screen.seconds_to_frame(key) for key in ("a2.harb" + "\x7f" * 7 + "12" + "\x7f" * 2) * 3]
    screen.seconds_to_frame("\r")
    yield "switching view", [screen.seconds_to_frame(key) for key in "2341" * 10]


def run(folder):
    home = folder / "home"
    with served_fleet(folder) as fleet, Registry(home) as registry:
        env = fleet.environment(home)
        fleet.put(1, generated_card(1, skills=2000, description="x" * 400_000))
        fleet.enrol(home, PEERS)
        fleet.put(1, generated_card(3, skills=2000, description="y" * 400_000))
        process_seconds(CARDWATCH, "poll", env=env)
        first_row = registry.agents.all()[1].name
        empty = _first_frame(sys.executable, ALTERNATIVES / "empty_app.py", text="ready", env=env)
        spread_schedule(registry, 60)
        with engine(home, free_port(), env=env):
            time.sleep(6)
            beside(
                "first frame with peers on it",
                _first_frame(CARDWATCH, text=first_row, env=env),
                "an empty Textual app",
                empty,
            )
            with terminal(CARDWATCH, env=env) as screen:
                screen.wait_for(first_row)
                report("while no card changes", f"{_idle_share(screen):.1%}", "of a core")
                screen.seconds_to_frame("2")
                during = [screen.seconds_to_frame(key) for key in "jk" * 15]
                report("slowest key while alerts of two 1 MiB cards open", max(during))
                screen.seconds_to_frame("1")
                for work, times in _keys(screen):
                    report(f"key to frame, {work}: p95", percentile(times, 0.95))
