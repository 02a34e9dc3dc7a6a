"""Schema proofs in child processes, so that a catastrophic pattern costs at most the time limit.

Run as a module, this is the child: one JSON request a line in, one JSON answer a line out.
"""

import contextlib
import json
import queue
import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import asdict, is_dataclass
from typing import Any

from cardwatch.changes.proofs import UNCHECKED, SchemaChange, Side
from cardwatch.errors import CardwatchError

TIME_LIMIT = 2.0
_START_LIMIT = 60.0
_MEMORY_LIMIT = 1024**3


class Undecided(CardwatchError):
    """The prover gave no answer."""


class _Worker:
    def __init__(self) -> None:
        command = [sys.executable, "-P", "-m", __name__]
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        except OSError as error:
            raise Undecided(f"the prover could not be started: {error.strerror}") from None
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()
        self._next_line(_START_LIMIT)  # starting up is not part of a proof's time

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(b"")

    def _next_line(self, limit: float) -> bytes:
        try:
            line = self._lines.get(timeout=limit)
        except queue.Empty:
            self.stop()
            raise Undecided(f"the proof passed the time limit of {limit:g} s") from None
        if not line:
            self.stop()
            raise Undecided("the prover stopped without an answer")
        return line

    def ask(self, request: list[Any]) -> Any:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
        return json.loads(self._next_line(TIME_LIMIT))

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        with contextlib.suppress(BrokenPipeError):
            assert self._process.stdin
            self._process.stdin.close()


class ProcessProver:
    """Safe to share between threads. Workers start on first use and are kept for the next proof."""

    def __init__(self) -> None:
        self._idle: list[_Worker] = []
        self._lock = threading.Lock()

    def _ask(self, *request: Any) -> Any:
        with self._lock:
            worker = self._idle.pop() if self._idle else None
        if worker is None or not worker.alive:
            worker = _Worker()
        try:
            answer = worker.ask(list(request))
        except BaseException:  # an interrupted worker would give its answer to the next question
            worker.stop()
            raise
        with self._lock:
            self._idle.append(worker)
        if "error" in answer:
            raise Undecided(answer["error"])
        return answer["result"]

    def compare(self, old: Any, new: Any, side: Side) -> list[SchemaChange]:
        try:
            return [SchemaChange(**found) for found in self._ask("compare", old, new, side)]
        except Undecided as error:
            return [SchemaChange("schema-undecided", "", str(error))]

    def rejections(self, schema: Any, values: Sequence[Any]) -> list[str | None]:
        try:
            return list(self._ask("rejections", schema, values))
        except Undecided as error:
            return [f"{UNCHECKED}: {error}"] * len(values)

    def example(self, schema: Any) -> Any:
        """A small, readable value that the schema accepts. Raises Undecided if none is found."""
        for value in self._ask("examples", schema):
            return value
        raise Undecided("no value that fits the schema was found")

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().stop()


def _bound_this_process() -> None:
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(ImportError, ValueError, OSError):  # not every platform has or honours this limit
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_LIMIT, _MEMORY_LIMIT))


def _plain(value: Any) -> Any:
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else list(value)


def _serve() -> None:
    import faulthandler
    import gc

    from cardwatch.changes.schemas import prove

    _bound_this_process()
    gc.freeze()  # so that no collection in the middle of a proof walks the imported libraries
    out = sys.stdout.buffer
    out.write(b"ready\n")
    out.flush()
    for line in sys.stdin.buffer:
        name, *arguments = json.loads(line)
        # Should the parent be killed mid-proof, nobody else would stop this one.
        faulthandler.dump_traceback_later(TIME_LIMIT * 5, exit=True)
        try:
            answer = {"result": getattr(prove, name)(*arguments)}
        except Exception as error:  # a stranger's schema can trip any validator
            answer = {"error": f"the schema cannot be evaluated: {str(error).partition(chr(10))[0][:200]}"}
        faulthandler.cancel_dump_traceback_later()
        out.write(json.dumps(answer, default=_plain).encode() + b"\n")
        out.flush()


if __name__ == "__main__":
    _serve()
