"""A token from a command of the operator's. What the command prints is never repeated in an error."""

import asyncio
import contextlib
import json
import os
import shlex
import subprocess
from datetime import UTC, datetime

from cardwatch.net.access import is_token
from cardwatch.net.failures import FetchError, own_fault
from cardwatch.net.renewal import Issued
from cardwatch.system.process_tree import ProcessTree
from cardwatch.times import Clock

TIME_LIMIT = 30.0
MOST_OUTPUT = 64 * 1024
_LOOK_EVERY = 0.02
_EXEC_INFO = json.dumps(
    {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "spec": {"interactive": False}}
)


def _start(command: str, tree: ProcessTree) -> subprocess.Popen[bytes]:
    """In a session of its own, so that it cannot prompt on our terminal, and can be ended with its children."""
    words = shlex.split(command)
    try:
        return subprocess.Popen(
            words,
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={"KUBERNETES_EXEC_INFO": _EXEC_INFO, **tree.environment},
            start_new_session=True,
        )
    except OSError as error:
        raise own_fault(error) or FetchError(f"{words[0]} cannot be run: {str(error.strerror).lower()}") from None


def _stop(process: subprocess.Popen[bytes], tree: ProcessTree) -> None:
    """One that ended by itself may leave a helper running, as some do to keep a login."""
    if process.returncode is None:
        tree.end(process)
    assert process.stdout
    process.stdout.close()
    process.wait()


async def _output_of(process: subprocess.Popen[bytes]) -> bytes:
    """Until it exits, and not until the pipe closes: a helper that it leaves running may hold the pipe open."""
    assert process.stdout
    os.set_blocking(process.stdout.fileno(), False)
    output = b""
    while True:
        exited = process.poll() is not None
        while chunk := process.stdout.read(MOST_OUTPUT):
            output += chunk
            if len(output) > MOST_OUTPUT:
                raise FetchError(f"it printed more than the limit of {MOST_OUTPUT // 1024} KiB")
        if exited:
            return output
        await asyncio.sleep(_LOOK_EVERY)


async def _run(command: str) -> bytes:
    tree = ProcessTree()
    starting = asyncio.ensure_future(asyncio.to_thread(_start, command, tree))
    try:
        async with asyncio.timeout(TIME_LIMIT):
            process = await asyncio.shield(starting)
            output = await _output_of(process)
    except TimeoutError:
        raise FetchError(f"it did not end within the limit of {TIME_LIMIT:g} s") from None
    finally:
        process = await starting
        await asyncio.shield(asyncio.to_thread(_stop, process, tree))
    if process.returncode:
        raise FetchError(f"it exited with status {process.returncode}; run it yourself to see why")
    return output


def _exec_credential(text: str, started_at: float) -> Issued[str]:
    """As a kubectl plugin prints it."""
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        status = json.loads(text)["status"]
        if is_token(token := status["token"]):
            if not status.get("expirationTimestamp"):
                return Issued(token)
            end = datetime.fromisoformat(status["expirationTimestamp"])
            return Issued(token, end.replace(tzinfo=end.tzinfo or UTC).timestamp() - started_at)
    raise FetchError("it printed JSON that is not an ExecCredential with status.token")


async def token_from(command: str, turns: asyncio.Semaphore, now: Clock) -> Issued[str]:
    started_at = now()
    async with turns:
        text = (await _run(command)).decode("utf-8-sig", errors="replace").strip()
    if text.startswith("{"):
        return _exec_credential(text, started_at)
    if not is_token(text):
        raise FetchError("it printed more than one line of ASCII" if text else "it printed nothing")
    return Issued(text)
