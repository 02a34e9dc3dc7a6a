"""The tokens with which our agents' guards use the API."""

import json
import tomllib
from functools import partial
from operator import attrgetter
from typing import ClassVar

from textual.app import ComposeResult
from textual.widgets import Static

from cardwatch.documents import read_text, write_atomically
from cardwatch.errors import CardwatchError
from cardwatch.fields import load_config, split_host_port
from cardwatch.model import Token
from cardwatch.registry import Registry
from cardwatch_tui.drawing.badges import clock, http_url
from cardwatch_tui.live.backend import Backend, flow, tell
from cardwatch_tui.live.desktop import copy
from cardwatch_tui.screens.dialog import Dialog, confirm, literal
from cardwatch_tui.screens.form import Field, Form, Values
from cardwatch_tui.screens.view import hints
from cardwatch_tui.widgets.bars import KeyBar
from cardwatch_tui.widgets.keys import Keys, key
from cardwatch_tui.widgets.table import Column, Table

_NEXT = (
    "It is stored hashed, and cannot be shown again. In the caller, install cardwatch-agent from registry/agent in "
    "cardwatch's source, and run this before it makes any a2a-sdk or ADK client:"
)
_GUARD = """\
import os
from cardwatch_agent import guard

guard({agent}, engine="{engine}",
      token=os.environ["CARDWATCH_TOKEN"])"""
_COLUMNS: list[Column[Token]] = [
    Column("ID", 5, lambda each: [(str(each.id), "muted")]),
    Column("OUR AGENT", 16, lambda each: [(each.agent, "bold")], share=1),
    Column("CREATED", 25, lambda each: [(clock(each.created_at), "")]),
]


def _api_address(registry: Registry) -> str:
    """Where the API is, or will be once an engine has read config.toml."""
    return registry.engine().api_address or load_config(registry.home.config).api_listen


def _open_api(registry: Registry, address: str) -> None:
    """Adds a line to config.toml, which a running engine follows."""
    path, port = registry.home.config.resolve(), split_host_port(address)[1]
    config = load_config(path)
    for other in filter(None, (registry.engine().address, config.listen, config.metrics_listen)):
        if port in (0, split_host_port(other)[1]):
            raise CardwatchError("the API needs a port of its own, apart from those of the cards and the metrics")
    before, mode = (read_text(path), path.stat().st_mode) if path.exists() else ("", 0o644)
    if "api_listen" in tomllib.loads(before):
        raise CardwatchError(f"{path} already sets api_listen; change it there")
    registry.home.create()
    write_atomically(path, f'api_listen = "{address}"\n{before}'.encode(), mode=mode)


class _NewToken(Dialog[None]):
    BINDINGS: ClassVar[Keys] = [
        key("c,y", "copy_token", "copy"),
        key("C", "copy_code", "copy the code"),
        key("enter", "cancel", "close"),
    ]

    def __init__(self, token: Token, secret: str, api: str) -> None:
        super().__init__(f"The token of {token.agent}", "c copy the token · C copy the code · esc close")
        self._secret = secret
        self._code = _GUARD.format(agent=json.dumps(token.agent), engine=http_url(api or "ENGINE:PORT"))

    def compose(self) -> ComposeResult:
        with self.frame:
            yield Static(literal(f"CARDWATCH_TOKEN={self._secret}"), classes="text code")
            yield Static(_NEXT, classes="text")
            yield Static(literal(self._code), classes="text code")

    def action_copy_token(self) -> None:
        copy(self.app, self._secret, "the token")

    def action_copy_code(self) -> None:
        copy(self.app, self._code, "the code")


class Tokens(Dialog[None]):
    BINDINGS: ClassVar[Keys] = [key("a", "add", "add", show=True), key("x,delete", "revoke", "revoke", show=True)]

    def __init__(self, backend: Backend) -> None:
        super().__init__("Tokens for guards", "esc close")
        self._backend, self._tokens = backend, backend.registry.tokens
        self._table = Table(_COLUMNS, attrgetter("id"), lambda: None)
        self._table.when_empty = hints(
            "A guard is a line in a calling agent that stops doomed calls and reports its needs. It takes a token.",
            ("a", "make a token for an agent of ours"),
        )

    def compose(self) -> ComposeResult:
        with self.frame:
            yield from (self._table, KeyBar(self._backend.read_only))

    def on_mount(self) -> None:
        self._table.styles.height = 10
        self._list()

    @flow(latest="tokens")
    async def _list(self) -> None:
        self._table.show(await self._backend.read(self._tokens.all))

    @flow(writes=True)
    async def action_add(self) -> None:
        registry = self._backend.registry
        api = await self._backend.read(partial(_api_address, registry))

        def make(values: Values) -> tuple[Token, str, str]:
            if values.get("api_listen") and not _api_address(registry):
                _open_api(registry, values["api_listen"])
            return *self._tokens.new(values["agent"]), _api_address(registry)

        fields = [Field("agent", "Our agent", hint="the one that makes the calls; any name")]
        if not api:
            fields.append(Field("api_listen", "Open API at", "127.0.0.1:8422", "guards reach the engine there"))
        if made := await self.app.push_screen_wait(Form(self._backend, "Make a token", fields, "Make", make)):
            self._list()
            self.app.push_screen(_NewToken(*made))

    @flow(writes=True)
    async def action_revoke(self) -> None:
        if token := self._table.current:
            effect = f"The guards of {token.agent} that use it hear of no more changes, and report nothing."
            if await confirm(self, f"Revoke token {token.id}?", effect, "Revoke", danger=True):
                await self._backend.write(partial(self._tokens.revoke, token.id))
                tell(self, f"Revoked token {token.id} of {token.agent}.")
                self._list()
