"""Running the command line as a user would."""

import contextlib
import io
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from unittest import mock

from cardwatch import Registry
from cardwatch_tui.cli import main

COMMAND = [sys.executable, "-m", "cardwatch_tui"]


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def eventually(condition, seconds=20):
    """The first true value of condition()."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


class Cardwatch:
    def __init__(self, home):
        self.home = home
        self._started = []

    def __call__(self, *arguments, code=0):
        """Run a command in this process, which is much quicker, and check its exit code (None: any)."""
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        status = 0
        with (
            mock.patch.object(sys, "argv", ["cardwatch", *map(str, arguments)]),
            mock.patch.object(sys, "stdin", io.StringIO()),
            mock.patch.dict(os.environ, CARDWATCH_HOME=str(self.home)),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            try:
                main()
            except SystemExit as stop:
                status = stop.code or 0
        result = Result(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
        assert code is None or result.code == code, result
        return result

    def json(self, *arguments):
        return self(*arguments, "--json", code=None).json

    def start(self, *arguments, env=None, **options):
        """Start a command as a process of its own. It is killed after the test."""
        environment = os.environ | {"CARDWATCH_HOME": str(self.home)} | (env or {})
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        self._started.append(subprocess.Popen([*COMMAND, *map(str, arguments)], env=environment, text=True, **streams))
        return self._started[-1]

    def process(self, *arguments, **options):
        """Run a command as a process of its own, to its end."""
        process = self.start(*arguments, **options)
        out, err = process.communicate(timeout=60)
        return Result(process.returncode, out, err)

    def engine(self, *arguments, listen="127.0.0.1:0", **options):
        """A running `cardwatch run`, with `url` for where it serves and `log` for the file it logs to."""
        log = self.home.with_name(f"{self.home.name}-engine-{len(self._started)}.log")
        with log.open("w") as file:
            process = self.start("run", "--listen", listen, *arguments, stdout=file, stderr=file, **options)
        with Registry(self.home) as registry:
            eventually(lambda: registry.engine().pid == process.pid or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            process.url, process.log = f"http://{registry.engine().address}", log
        return process

    def stop_all(self):
        for process in self._started:
            process.kill()
            process.communicate()
