"""Commands as real processes that start at once, and that can be killed at a chosen moment.

Run as a module, this is a process that has imported everything, and forks for each command. So a kill lands in the
command's work and not in its imports.
"""

import json
import os
import select
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

_FILE_EVENTS = ("os.rename", "os.remove", "os.mkdir", "os.chmod", "os.utime", "tempfile.mkstemp")


@dataclass
class Ending:
    code: int
    seconds: float  # from its first step
    steps: int  # SQL statements and changes to files; 0 if it was killed
    said: str

    @property
    def killed(self):
        return self.code == -signal.SIGKILL


class Forks:
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._server = subprocess.Popen([sys.executable, "-m", __name__], cwd=Path(__file__).parents[2], **pipes)

    def together(self, home, commands, *, kill_after=None, kill_at_step=None):
        request = {"home": str(home), "after": kill_after, "step": kill_at_step}
        request["commands"] = [[*map(str, command)] for command in commands]
        self._server.stdin.write(json.dumps(request).encode() + b"\n")
        self._server.stdin.flush()
        return [Ending(*each) for each in json.loads(self._server.stdout.readline())]

    def run(self, home, command, **kill):
        return self.together(home, [command], **kill)[0]

    def close(self):
        self._server.communicate()


def _command(arguments, fatal_step, count_end):
    """Returns its exit code and its number of steps."""
    import sqlite3

    from cardwatch_tui.cli import main

    steps, connect = 0, sqlite3.connect

    def step(_):
        nonlocal steps
        steps += 1
        if steps == 1:
            os.write(count_end, b"0")
        if steps == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(step)
        return connection

    sqlite3.connect, sys.argv = traced, ["cardwatch", *arguments]
    sys.addaudithook(lambda event, _: event in _FILE_EVENTS and step(event))
    try:
        main()
    except SystemExit as stop:
        return stop.code or 0, steps
    return 0, steps


def _fork(arguments, request):
    import traceback

    output, output_end = os.pipe()
    count, count_end = os.pipe()
    if pid := os.fork():
        os.close(output_end)
        os.close(count_end)
        return pid, output, count
    code = 70
    try:
        sys.stdout = sys.stderr = os.fdopen(output_end, "w", buffering=1)
        os.environ["CARDWATCH_HOME"] = request["home"]
        code, steps = _command(arguments, request["step"], count_end)
        os.write(count_end, b"%d" % steps)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def _end(pid, output, count, kill_after):
    os.read(count, 1)
    started = time.monotonic()
    if kill_after is not None and not select.select([count], [], [], kill_after)[0]:
        os.kill(pid, signal.SIGKILL)
    with open(output, errors="replace") as said, open(count) as steps:
        text, counted = said.read(), int(steps.read() or 0)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), time.monotonic() - started, counted, text


def _serve():
    import gc
    import importlib
    import pkgutil

    for name in ("cardwatch", "cardwatch_tui.cli"):
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
            if module.name != "cardwatch.watch.notify.services":  # slow to load, and no command here needs it
                importlib.import_module(module.name)
    importlib.import_module("uvloop")
    gc.freeze()
    for line in sys.stdin:
        request = json.loads(line)
        children = [_fork(arguments, request) for arguments in request["commands"]]
        print(json.dumps([_end(*child, request["after"]) for child in children]), flush=True)


if __name__ == "__main__":
    _serve()
