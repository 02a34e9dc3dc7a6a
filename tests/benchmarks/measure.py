"""Timing and reporting."""

import contextlib
import os
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.support.commands import eventually

CARDWATCH = str(Path(sys.executable).with_name("cardwatch"))
ALTERNATIVES = Path(__file__).with_name("alternatives")


def environment(home, **more):
    return os.environ | {"CARDWATCH_HOME": str(home)} | {name: str(value) for name, value in more.items()}


def process_seconds(*command, env=None, runs=1):
    """The median wall time of a whole process."""

    def once():
        started = time.perf_counter()
        result = subprocess.run(list(map(str, command)), env=env, stdin=subprocess.DEVNULL, capture_output=True)
        assert result.returncode < 2 and b"Traceback" not in result.stderr, result.stderr.decode()
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(runs))


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def percentile(values, share):
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]


def duration(value):
    return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.3g} ms"


def report(work, figure, note=""):
    print(f"{work:<62} {duration(figure) if isinstance(figure, float) else figure:>10}  {note}".rstrip(), flush=True)


def beside(work, ours, other, theirs):
    ratio = f"{theirs / ours:.1f}x faster than" if ours <= theirs else f"{ours / theirs:.1f}x the time of"
    report(work, ours, f"{ratio} {other} ({duration(theirs)})")


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid):
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) // 1024


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def serving(*command, port, **options):
    """A process, from when it listens on the port."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet | options) as process:
        try:
            eventually(lambda: process.poll() is not None or listens(port), 60)
            assert process.poll() is None, f"{command[0]} did not start"
            yield process
        finally:
            process.terminate()


def engine(home, port, **options):
    options.setdefault("env", environment(home))
    return serving(CARDWATCH, "run", "--listen", f"127.0.0.1:{port}", port=port, **options)
