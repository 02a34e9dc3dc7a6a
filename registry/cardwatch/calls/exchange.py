"""Sending a call once, and following it to its end."""

import asyncio
import contextlib
import threading
import time
from dataclasses import replace

from cardwatch.calls.answers import ERROR, Answer, cause_in
from cardwatch.calls.credentials import placeholder
from cardwatch.calls.model import CallResult, PreparedCall
from cardwatch.calls.protocols import Request
from cardwatch.calls.receiver import receiving
from cardwatch.calls.results import check_answer
from cardwatch.calls.tools import Mcp
from cardwatch.cards.document import Json, parse_json
from cardwatch.cards.reader import read_document
from cardwatch.changes.snapshot import Snapshot
from cardwatch.errors import CardwatchError, Do, Give, NotACard, Refused, Step
from cardwatch.net.access import PLAIN, split_reference
from cardwatch.net.failures import NEEDS_CREDENTIALS, AddressRefused, FetchError
from cardwatch.net.fetch import Fetcher
from cardwatch.net.mcp.http import Http
from cardwatch.net.mcp.listing import read_settled
from cardwatch.net.mcp.messages import Rejected
from cardwatch.net.mcp.session import Session
from cardwatch.net.policy import Reach
from cardwatch.net.reply import Reply
from cardwatch.proofs.interface import Prover
from cardwatch.text import shorten

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
_CANCEL_CHECK = 0.1
_PAUSES_BEFORE_REPEATS = (0.1, 0.5, 2.0)
_PASSING_TROUBLE = (429, 502, 503, 504)


class Exchange:
    def __init__(self, call: PreparedCall, fetcher: Fetcher, limit: Reach, approved: bool) -> None:
        self._call, self._fetcher, self._limit, self._approved = call, fetcher, limit, approved
        self._last: Answer | None = None

    async def run(self, prover: Prover, snapshot: Snapshot, cancelled: threading.Event) -> CallResult:
        """Neither the result nor an error holds a credential, even if the agent echoes one."""
        credentials = self._fetcher.credentials.of(self._call.access)
        with credentials.masking():
            answer, seconds = await self._last_answer(cancelled)
        return check_answer(prover, snapshot, self._call, answer, seconds, credentials.mask)

    async def _last_answer(self, cancelled: threading.Event) -> tuple[Answer, float]:
        """With the seconds until it came."""
        call = self._call
        async with receiving(call.callback) if call.callback else contextlib.nullcontext() as receiver:
            started = time.monotonic()

            async def converse() -> tuple[Answer, float]:
                answer = await self._start(receiver.url if receiver else "")
                answer = await (receiver.answer if receiver and answer.under_way else self._follow(answer))
                return answer, time.monotonic() - started

            work = asyncio.create_task(converse())
            try:
                while not (await asyncio.wait([work], timeout=_CANCEL_CHECK))[0]:
                    if cancelled.is_set():
                        raise self._unfinished("stopped waiting")
                    if time.monotonic() - started > call.time_limit:
                        raise self._too_slow()
                return work.result()
            except FetchError as error:
                locked_out = error.status == NEEDS_CREDENTIALS or error.credential
                if isinstance(error, AddressRefused) or (locked_out and not self._last):
                    raise  # the request never left
                raise self._unfinished(str(error), *error.steps) from None
            finally:
                work.cancel()
                await asyncio.gather(work, return_exceptions=True)

    def _too_slow(self) -> CardwatchError:
        call = self._call
        awaited = f"callback on {call.callback.listen}" if call.callback and self._last else "result"
        longer = Do("call", giving="timeout", purpose="to wait longer")
        return self._unfinished(f"no {awaited} within the limit of {call.time_limit:g} s", longer)

    def _unfinished(self, cause: str, *steps: Step) -> CardwatchError:
        if self._last and self._last.task_id:
            outcome = f"task {shorten(self._last.task_id)} may still be running at the agent"
        else:
            outcome = f"the call was not repeated, and takes effect if {self._call.name} received it"
        return CardwatchError(f"{cause}; {outcome}", *steps)

    async def _follow(self, answer: Answer) -> Answer:
        task_id, pause = answer.task_id, _FIRST_PAUSE
        while answer.under_way and task_id and (request := self._call.protocol.follow(task_id)):
            await asyncio.sleep(pause)
            pause = min(pause * 1.3, _LONGEST_PAUSE)
            answer = self._read(await self._ask_after_task(request))
            if answer.state == ERROR:  # of the question, not of the task
                raise self._unfinished(f"cannot follow the task: {answer.message}")
        return answer

    async def _start(self, callback_url: str) -> Answer:
        protocol, request = self._call.protocol, self._call.request(callback_url)
        if isinstance(protocol, Mcp):
            return await self._call_tool(protocol)
        reply = await self._send(request)
        if other := protocol.other_type(reply.status, reply.body):  # it was refused unread, so it took no effect
            reply = await self._send(replace(request, headers={**request.headers, "Content-Type": other}))
        return self._read(reply)

    async def _call_tool(self, protocol: Mcp) -> Answer:
        """In a session of its own, which cannot have been forgotten."""
        call, http = self._call, Http(self._fetcher, protocol.url, self._call.access, self._limit)
        http.allow(call.time_limit + 1)
        session = Session(http)
        try:
            try:
                await session.open()
                if not self._approved:
                    await self._ensure_still_read_only(session)
            except FetchError as error:
                raise CardwatchError(f"{error}; the tool was not called", *error.steps) from None
            result = await session.ask("tools/call", protocol.params(call.skill, call.value), call.skill.input_schema)
            return protocol.read(200, {"result": result})
        except Rejected as refusal:
            if refusal.code is None:
                raise
            return protocol.read(200, refusal.reply)
        finally:
            await session.close()

    async def _ensure_still_read_only(self, session: Session) -> None:
        """Nobody was asked, on the word of a list that is as old as the last poll."""
        call = self._call
        tools = (await read_settled(session)).named(call.skill.id)
        listed = read_document(session.server | {"tools": tools}).skills
        if {each.hints.read_only for each in listed if each.id == call.skill.id} != {True}:
            raise Refused(
                f"{call.name} no longer lists {call.skill.id} as read-only; the tool was not called",
                Do("poll", call.name, purpose="to see what changed"),
            )

    async def _ask_after_task(self, request: Request) -> Reply:
        """This changes nothing, so it is repeated if it fails."""
        for pause in _PAUSES_BEFORE_REPEATS:
            with contextlib.suppress(FetchError):
                if (reply := await self._send(request)).status not in _PASSING_TROUBLE:
                    return reply
            await asyncio.sleep(pause)
        return await self._send(request)

    async def _send(self, request: Request) -> Reply:
        return await self._fetcher.request(
            request.method,
            request.url,
            self._call.access,
            self._limit,
            headers=request.headers,
            body=None if request.body is None else request.text.encode(),
            time_limit=self._call.time_limit + 1,
        )

    def _read(self, reply: Reply) -> Answer:
        answer = self._answer_in(reply)
        if answer.under_way:
            self._last = answer
        return answer

    def _answer_in(self, reply: Reply) -> Answer:
        document: Json
        try:
            document, fault = parse_json(reply.body), ""
        except NotACard as error:
            document, fault = reply.body.decode(errors="replace"), f"the reply cannot be read: {error}"
        if 200 <= reply.status < 300:
            readable = not fault or reply.status == 202
            return self._call.protocol.read(reply.status, document) if readable else Answer(ERROR, document, (), fault)
        cause = reply.status_line
        if "location" in reply.headers:
            cause += f" to {shorten(reply.headers['location'], 200)}; a call follows no redirect"
        elif reply.body:
            cause += f": {cause_in(document)}"
        if reply.status in (401, 403) and not self._last:
            raise self._not_let_in(cause)
        return Answer(ERROR, document, message=cause)

    def _not_let_in(self, cause: str) -> CardwatchError:
        call = self._call
        if call.access.oauth:
            return CardwatchError(f"{cause}; it refused the token from {call.access.oauth.token_url}; check its scopes")
        if call.access.aws_sigv4:
            return CardwatchError(f"{cause}; check the AWS credentials, and {call.access.aws_sigv4}")
        if names := [name for name, value in call.access.headers if split_reference(value)[1] != PLAIN]:
            return CardwatchError(f"{cause}; check the credential in {', '.join(names)}")
        name, reference = next(filter(None, map(placeholder, call.schemes)), ("NAME", "env:VAR"))
        give = Give("header", f"'{name}={reference}'")
        return CardwatchError(f"{cause}; {call.name} needs credentials at {call.protocol.origin}", give, *call.steps)
