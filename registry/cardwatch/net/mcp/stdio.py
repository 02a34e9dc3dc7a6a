"""Asking a local MCP server for its tools, once. Only a person's own command comes here; the engine runs none."""

import asyncio
import contextlib
import json
from asyncio.subprocess import Process
from collections.abc import Mapping, Sequence

from cardwatch.cards.document import MAX_BYTES, TOO_LARGE, Json, JsonObject, parse_json
from cardwatch.errors import CardwatchError, Give, NotACard
from cardwatch.net.mcp.listing import read_settled
from cardwatch.net.mcp.messages import METHOD_NOT_FOUND, answer_in, members
from cardwatch.net.mcp.session import Session, Transport
from cardwatch.system.process_tree import started
from cardwatch.text import shorten

_MAX_OUTPUT = 16 * MAX_BYTES
_KEPT_OF_STDERR = 400
_TIME_TO_EXIT = 1.0


class _Stdio(Transport):
    handshake_first = True  # older servers crash, or stay silent, at a method that they do not know

    def __init__(self, process: Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process, self._input, self._output, self._errors = process, process.stdin, process.stdout, process.stderr
        self._received, self._stray, self._complaint = 0, "", b""
        self.listening = asyncio.create_task(self._keep_complaints())

    async def _keep_complaints(self) -> None:
        while chunk := await self._errors.read(65536):
            self._complaint = (self._complaint + chunk)[-_KEPT_OF_STDERR:]

    @property
    def last_words(self) -> str:
        """What may explain a failure, as a clause."""
        if said := " ".join(self._complaint.decode(errors="replace").split()):
            return f" (its stderr ends: {said})"
        return f" (it printed: {self._stray})" if self._stray else ""

    async def send(self, message: JsonObject, headers: Mapping[str, str]) -> JsonObject:
        self._write(message)
        while "id" in message:
            if answer := answer_in(found := await self._read(), message["id"]):
                return answer
            if {"id", "method"} <= members(found).keys():
                unknown = {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}
                outcome: JsonObject = {"result": {}} if found["method"] == "ping" else unknown
                self._write({"jsonrpc": "2.0", "id": found["id"], **outcome})
        return {}

    async def end(self, version: str) -> None:
        """The session ends with the process."""

    def _write(self, message: JsonObject) -> None:
        if not self._input.is_closing():  # reading will tell why
            self._input.write(json.dumps(message).encode() + b"\n")

    async def _read(self) -> Json:
        """None for a line that is no JSON, such as a banner."""
        try:
            line = await self._output.readline()
        except ValueError:
            raise CardwatchError(TOO_LARGE) from None
        if not line:
            raise await self._ended()
        self._received += len(line)
        if self._received > _MAX_OUTPUT:
            raise CardwatchError(f"it printed more than the limit of {_MAX_OUTPUT >> 20} MiB")
        try:
            return parse_json(line)
        except NotACard:
            self._stray = shorten(line.decode(errors="replace").strip(), 200) or self._stray
            return None

    async def _ended(self) -> CardwatchError:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_TIME_TO_EXIT):
                await self._process.wait()
                await asyncio.wait([self.listening])
        code = self._process.returncode
        how = "closed its output" if code is None else f"exited with status {code}"
        return CardwatchError(f"it {how} before it listed its tools")


async def list_tools(command: Sequence[str], time_limit: float) -> bytes:
    """The same document as polling gives."""
    async with started(command, longest_line=MAX_BYTES) as process:
        transport = _Stdio(process)
        session = Session(transport)
        try:
            async with asyncio.timeout(time_limit):
                await session.open()
                return (await read_settled(session)).document(session.server)
        except TimeoutError:
            longer = Give("timeout", purpose="to wait longer")
            failure = CardwatchError(f"no tool list within the limit of {time_limit:g} s", longer)
        except CardwatchError as error:
            failure = error
        finally:
            transport.listening.cancel()
        raise CardwatchError(f"{command[0]}: {failure}{transport.last_words}", *failure.steps)
