"""Timing and reporting."""

import contextlib
import os
import re
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.support.commands import eventually

CARDWATCH = str(Path(sys.executable).with_name("cardwatch"))
ALTERNATIVES = Path(__file__).with_name("alternatives")


def alternative(name):
    return sys.executable, "-m", f"tests.benchmarks.alternatives.{name}"


def setting(name, default):
    return type(default)(os.environ.get(f"CARDWATCH_BENCH_{name}", default))


def environment(home, **more):
    return os.environ | {"CARDWATCH_HOME": str(home)} | {name: str(value) for name, value in more.items()}


def process_seconds(*command, env=None, runs=1):
    """The median wall time of a whole process."""

    def once():
        started = time.perf_counter()
        result = subprocess.run(list(map(str, command)), env=env, stdin=subprocess.DEVNULL, capture_output=True)
        assert result.returncode < 2 and b"Traceback" not in result.stderr, result.stderr.decode()[-3000:]
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(runs))


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def percentile(values, share):
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]


def duration(value):
    return f"{value:.2f} s" if value >= 0.9995 else f"{value * 1000:.3g} ms"


def report(work, figure, note=""):
    """A row of a Markdown table. A float is a number of seconds."""
    print(f"| {work} | {duration(figure) if isinstance(figure, float) else figure} | {note} |", flush=True)


def beside(work, ours, other, theirs):
    ratio = f"{theirs / ours:.1f}x faster than" if ours <= theirs else f"{ours / theirs:.1f}x the time of"
    report(work, ours, f"{ratio} {other} ({duration(theirs)})")


def report_two_sizes(rows_at):
    """`rows_at(tenths)` gives work and seconds. Anything quadratic shows between a tenth of the size and the whole."""
    small = dict(rows_at(1))
    large = dict.fromkeys(small, "skipped").items() if setting("SMALL", "") else rows_at(10)
    for work, taken in large:
        report(work, taken, f"{duration(small[work])} at a tenth of the size")


def commands_in(env):
    """Gives a function that times one command."""
    return lambda *words: process_seconds(CARDWATCH, *words, env=env)


def _family(pid):
    """The folders in /proc of a process and its descendants."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return [Path(f"/proc/{member}") for member in family]


def _of_family(pid, name):
    for folder in _family(pid):
        with contextlib.suppress(OSError):
            yield (folder / name).read_text()


def cpu_seconds(pid):
    """User and system time, with that of its children, running or ended."""
    ticks = sum(int(field) for stat in _of_family(pid, "stat") for field in stat.rpartition(")")[2].split()[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid):
    """The sum of its own peak and those of its running children."""
    return sum(map(int, re.findall(r"VmHWM:\s*(\d+)", "".join(_of_family(pid, "status"))))) // 1024


def listens(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


@contextlib.contextmanager
def serving(*command, port, host="127.0.0.1", **options):
    """A process, from when it listens on the port."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet | options) as process:
        try:
            eventually(lambda: process.poll() is not None or listens(host, port), 60)
            assert process.poll() is None, f"{command[0]} did not start"
            yield process
        finally:
            process.terminate()


def engine(home, port, wrap=(), **options):
    options.setdefault("env", environment(home))
    return serving(*wrap, CARDWATCH, "run", "--listen", f"127.0.0.1:{port}", port=port, **options)
