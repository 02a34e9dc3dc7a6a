"""Trying a skill: edit a request, see it checked, and send it once."""

import asyncio
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.dom import DOMNode
from textual.widgets import Input, Static, TextArea

from cardwatch.documents import Json, fingerprint, parse_json
from cardwatch.errors import CardwatchError, NotACard, Note
from cardwatch.model import CallResult, PreparedCall, UnapprovedDestination, UnfitInput, structure_in
from cardwatch.text import shorten, visible
from cardwatch_tui.drawing.document import harmless_json, json_lines
from cardwatch_tui.drawing.lines import Line, heading, message, prose, wrap
from cardwatch_tui.drawing.schema import schema_lines
from cardwatch_tui.live.backend import Backend, cause, flow
from cardwatch_tui.live.desktop import copy
from cardwatch_tui.screens.dialog import Dialog, confirm
from cardwatch_tui.screens.peer_forms import read_headers
from cardwatch_tui.steps import for_dashboard
from cardwatch_tui.widgets.bars import Bar, KeyBar, Part
from cardwatch_tui.widgets.keys import Keys, key
from cardwatch_tui.widgets.lines import Page

_TYPING_PAUSE = 0.15
_LABELS = {"header": "Credentials", "callback_url": "Callback URL"}


@dataclass(frozen=True)
class _Target:
    """What is being tried. With no skill, it is the agent as a whole."""

    agent: str
    skill: str
    schema: Json
    takes_words: bool
    calls_back: bool

    def as_text(self, value: Json) -> str:
        """Words stand as they are, unless they would be read back as something else."""
        plain = self.takes_words and isinstance(value, str) and visible(value, multiline=True) == value
        return value if plain and not value.lstrip().startswith(("{", "[", '"')) else harmless_json(value)

    def read(self, text: str) -> Json:
        try:
            value = parse_json(text.encode())
        except NotACard as error:
            if self.takes_words and not text.lstrip().startswith("{"):
                return text
            raise CardwatchError(f"the request cannot be read: {error}") from None
        is_a_word = self.takes_words and self.schema is None and not isinstance(value, dict | list | str)
        return text if is_a_word else value


def _request_lines(prepared: PreparedCall, width: int) -> Iterator[Line]:
    kind = "plain words" if isinstance(prepared.value, str) else "JSON"
    checked = f"is {kind}; the card gives no schema" if prepared.skill.input_schema is None else "fits the schema"
    yield from wrap([(f"✓ The request {checked}.", "success"), (f"  It goes to {prepared.url}", "muted")], width)
    approval = [prepared.why_approval] if prepared.needs_approval else []
    steps = [for_dashboard(Note("", prepared.steps))] if prepared.steps else []
    for note in approval + prepared.notes + steps:
        yield from prose(note, width, "warning", [("▲ ", "warning")])
    yield from heading("As curl", width)
    yield from prose(prepared.curl, width, "muted")
    for note in prepared.curl_notes:
        yield from prose(note, width, "warning", [("▲ ", "warning")])


def _question_lines(result: CallResult, width: int) -> Iterator[Line]:
    yield from wrap([(f"? {result.state}", "warning bold"), (f"  {result.timing}", "")], width)
    yield from prose(result.message, width)
    yield from prose("Type your answer above and send it. A starting point begins a new task.", width, "muted")
    yield from _reply_lines(result, width)


def _result_lines(result: CallResult, width: int) -> Iterator[Line]:
    state = (f"✓ {result.state}", "success bold") if result.succeeded else (f"× {result.state}", "error bold")
    yield from wrap([state, (f"  {result.timing}", "")], width)
    yield from prose(result.fit, width, {True: "success", False: "error", None: "muted"}[result.fits])
    yield from prose(result.message, width)
    yield from _reply_lines(result, width)


def _reply_lines(result: CallResult, width: int) -> Iterator[Line]:
    for title, value in (("Output", result.output), ("Whole reply", result.reply)):
        if value is not None:
            yield from heading(title, width)
            yield from prose(value, width) if isinstance(value, str) and value else json_lines(value, width)


def _field(setting: str, control: Input) -> Horizontal:
    return Horizontal(Static(_LABELS[setting], classes="label"), control, classes="field")


class Call(Dialog[None]):
    AUTO_FOCUS = "TextArea"
    BINDINGS: ClassVar[Keys] = [
        key("ctrl+s", "send", "send", show=True),
        key("ctrl+n", "next_start", "next starting point", show=True),
        key("ctrl+o", "copy_curl", "copy as curl", show=True),
    ]

    def __init__(self, backend: Backend, target: _Target, points: Sequence[tuple[str, Json]], first: int) -> None:
        title = f"Try {target.skill} of {target.agent}" if target.skill else f"Try {target.agent}"
        super().__init__(title, "tab next · esc close", large=True)
        self._backend, self._target = backend, target
        self._asked: tuple[PreparedCall, CallResult] | None = None  # a call that waits for our answer
        self._points, self._point = points, first
        self._starts, self.page = Bar(), Page()
        self.editor = TextArea(target.as_text(points[first][1]), compact=True, show_line_numbers=True)
        self._headers = Input(placeholder="Authorization=Bearer env:TOKEN, if none is remembered", compact=True)
        self._callback = Input(placeholder="only for a remote agent that posts its result back", compact=True)
        self._sending = False
        self._closed_event = threading.Event()

    def compose(self) -> ComposeResult:
        with self.frame:
            yield from (self._starts, self.editor)
            yield _field("header", self._headers)
            if self._target.calls_back:
                yield _field("callback_url", self._callback)
            yield from (self.page, KeyBar(self._backend.read_only))

    def on_mount(self) -> None:
        self._draw_starts()
        self._check()

    def on_unmount(self) -> None:
        self._closed_event.set()

    def _draw_starts(self) -> None:
        parts = [
            Part(
                [(f" {label} ", "cursor primary bold" if at == self._point else "muted")], action=f"screen.start({at})"
            )
            for at, (label, _) in enumerate(self._points)
        ]
        self._starts.show([Part([("Start from ", "muted")]), *parts[max(self._point - 1, 0) :]])

    def action_start(self, point: int) -> None:
        self._point, self._asked = point, None
        self.editor.load_text(self._target.as_text(self._points[point][1]))
        self._draw_starts()

    def action_next_start(self) -> None:
        self.action_start((self._point + 1) % len(self._points))

    async def _prepare(self, confirmed: str = "", *, validate: bool = True) -> PreparedCall:
        if self._asked:
            if not self.editor.text.strip():
                raise CardwatchError(f"type an answer first; the agent said: {self._asked[1].message}")
            return self._asked[0].answering(self._asked[1], structure_in(self.editor.text))
        target, value = self._target, self._target.read(self.editor.text)
        calls, headers, callback = self._backend.registry.calls, self._headers.value, self._callback.value.strip()
        prepare = partial(calls.prepare, callback_url=callback, headers=read_headers(headers), confirmed=confirmed)
        return await self._backend.read(
            partial(prepare, target.agent, target.skill, value, validate=validate), "preview"
        )

    async def _preview(self) -> PreparedCall:
        """Only for showing, so an endpoint that nobody approved is a note here and not yet a question."""
        try:
            return await self._prepare()
        except UnapprovedDestination as refusal:
            return await self._prepare(refusal.place)

    async def _confirmed(self, verb: str, place: str = "") -> PreparedCall | None:
        try:
            return await self._prepare(place)
        except UnapprovedDestination as refusal:
            agreed = await confirm(self, "Use this endpoint?", visible(refusal.question), verb, danger=True)
            return await self._confirmed(verb, refusal.place) if agreed else None
        except UnfitInput as refusal:  # as a witness is, and only the agent can show what it does with one
            self._show_fault(refusal)
            prepared = await self._prepare(place, validate=False)
            agreed = await confirm(self, f"{verb} it anyway?", visible(refusal.fault), verb, danger=True)
            return prepared if agreed else None

    def _show_fault(self, error: Exception) -> None:
        shown = CardwatchError(error.fault) if isinstance(error, UnfitInput) else error

        def layout(width: int) -> Iterator[Line]:
            yield from wrap([(cause(shown, _LABELS), "error")], width, [("× ", "error")])
            if self._target.schema is not None:
                yield from heading("Input", width)
                yield from schema_lines(self._target.schema, width)

        self.page.show(layout)

    def on_text_area_changed(self) -> None:
        if not (self._sending or self._asked):
            self._check()

    on_input_changed = on_text_area_changed

    @flow(latest="check")
    async def _check(self) -> None:
        await asyncio.sleep(_TYPING_PAUSE)
        try:
            self.page.show(partial(_request_lines, await self._preview()))
        except Exception as error:
            self._show_fault(error)

    @flow()
    async def action_copy_curl(self) -> None:
        if prepared := await self._confirmed("Copy"):
            copy(self.app, visible(prepared.curl, multiline=True), "the request as curl")

    def _show_result(self, prepared: PreparedCall, result: CallResult) -> None:
        self._asked = (prepared, result) if prepared.can_answer(result) else None
        if self._asked:
            self.editor.load_text("")
            self.editor.focus()
        self.page.show(partial(_question_lines if self._asked else _result_lines, result))

    @flow(writes=True)
    async def action_send(self) -> None:
        if self._sending:
            return
        self._sending = True
        self.workers.cancel_group(self, "check")
        try:
            prepared = await self._confirmed("Send")
            if prepared is None:
                return
            question, first = f"{shorten(visible(prepared.why_approval), 300)}.", not self._asked
            if (
                first
                and prepared.needs_approval
                and not await confirm(self, "Approve this call?", question, "Send", danger=True)
            ):
                return
            self.page.show(message(f"Sent to {prepared.url}. Waiting for its end; esc stops waiting."))
            calls = self._backend.registry.calls
            send = partial(calls.send, prepared, approved=prepared.needs_approval, cancelled=self._closed_event)
            self._show_result(prepared, await self._backend.write(send))
        except Exception as error:
            self.page.show(message(f"× {cause(error, _LABELS)}", "error"))
        finally:
            self._sending = False


async def try_skill(node: DOMNode, backend: Backend, name: str, skill: str, *preferred: Json) -> None:
    """It starts from the preferred request, if that is among the skill's starting points."""

    def read() -> tuple[list[tuple[str, Json]], _Target]:
        calls, snapshot = backend.registry.calls, backend.registry.agents.snapshot(name)
        found = snapshot.card.skills_by_id.get(skill)
        schema = snapshot.resolve(found.input_schema)[0] if found else None
        target = _Target(name, skill, schema, calls.takes_words(name, skill), calls.calls_back(name, skill))
        return calls.starting_points(name, skill), target

    points, target = await backend.read(read)
    wanted = set(map(fingerprint, preferred))
    first = next((at for at, (_, value) in enumerate(points) if fingerprint(value) in wanted), 0)
    await node.app.push_screen(Call(backend, target, points, first))
