"""Running a command so that nothing it starts outlives it."""

import asyncio
import contextlib
import os
import secrets
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from subprocess import Popen

from cardwatch.errors import CardwatchError

_MARK = "CARDWATCH_STARTED"
_GRACE = 0.5


class ProcessTree:
    """A command and all that it starts. Start it in a new session, with this `environment`."""

    def __init__(self) -> None:
        self.environment = os.environ | {_MARK: secrets.token_hex(16)}

    def _marked(self) -> Iterator[int]:
        """A descendant may leave the process group, but it inherits the environment. Only Linux shows us that."""
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if f"{_MARK}={self.environment[_MARK]}".encode() in path.read_bytes():
                    yield int(path.parent.name)

    def end(self, process: Process | Popen[bytes], *, kill: bool = True) -> None:
        if sys.platform == "win32":
            with contextlib.suppress(OSError):
                process.kill()
            return
        for target in (-process.pid, *(self._marked() if kill else ())):
            with contextlib.suppress(OSError):
                os.kill(target, signal.SIGKILL if kill else signal.SIGTERM)


async def _wait_briefly(process: Process) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), _GRACE)


async def _stop(process: Process, tree: ProcessTree) -> None:
    """Politely at first, since a command such as `docker run` has more to stop than we can reach."""
    assert process.stdin
    try:
        process.stdin.close()
        await _wait_briefly(process)
        tree.end(process, kill=False)
        await _wait_briefly(process)
    finally:
        tree.end(process)
    await _wait_briefly(process)


@contextlib.asynccontextmanager
async def started(command: Sequence[str], *, longest_line: int) -> AsyncIterator[Process]:
    """The process, with pipes for all three streams. No shell reads the command."""
    tree = ProcessTree()
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env=tree.environment,
            start_new_session=True,
            limit=longest_line,
        )
    except OSError as error:
        raise CardwatchError(f"cannot run {command[0]}: {(error.strerror or str(error)).lower()}") from None
    try:
        yield process
    finally:
        await _stop(process, tree)
