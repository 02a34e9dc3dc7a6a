"""The dashboard. This class only wires the screens to the registry and looks after the engine."""

import asyncio
import gc
import os
import sys
import traceback
from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar

from rich.text import Text
from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from cardwatch.model import ChildEngine
from cardwatch.registry import Registry
from cardwatch.text import visible
from cardwatch_tui import screens, themes
from cardwatch_tui.live.backend import Backend, flow
from cardwatch_tui.screens.main import MainScreen
from cardwatch_tui.screens.palette import AgentCommands
from cardwatch_tui.widgets.bars import usable_bindings
from cardwatch_tui.widgets.keys import Keys, key
from cardwatch_tui.widgets.lines import Lines

_SECONDS_BETWEEN_ENGINE_CHECKS = 1.0
_COLLECTION_THRESHOLDS = (2000, 3, 300)  # small collections fit between frames; a full one is rare
_SECONDS_A_THREAD_MAY_RUN = 0.0005  # drawing waits this long behind a busy thread after each of its system calls


class CardwatchApp(App[None]):
    """With `manage_engine` it starts an engine whenever there is none, unless the registry is read-only."""

    TITLE = "cardwatch"
    CSS_PATH = "app.tcss"
    COMMANDS = App.COMMANDS | {AgentCommands}
    BINDINGS: ClassVar[Keys] = [key("ctrl+c,ctrl+q", "quit", "quit")]

    def __init__(
        self, registry: Registry, *, listen: str = "", manage_engine: bool = True, ask_before_quitting: bool = True
    ) -> None:
        super().__init__()
        self._engine = ChildEngine(registry, listen) if manage_engine and not registry.read_only else None
        self._ask_before_quitting, self._asking = ask_before_quitting, False
        self.backend = Backend(registry, manages_engine=self._engine is not None)
        self._thresholds, self._switch_interval = gc.get_threshold(), sys.getswitchinterval()
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        wanted = os.environ.get("TEXTUAL_THEME") or themes.remembered(registry.home.path)
        self.theme = self._theme_at_start = wanted if wanted in self.available_themes else themes.DARK.name

    def get_default_screen(self) -> Screen[None]:
        return MainScreen(self.backend)

    def get_key_display(self, binding: Binding) -> str:
        return binding.key if binding.key == "enter" else super().get_key_display(binding)

    def on_ready(self) -> None:
        gc.freeze()  # a full collection through thousands of agents would delay a frame
        gc.set_threshold(*_COLLECTION_THRESHOLDS)
        sys.setswitchinterval(_SECONDS_A_THREAD_MAY_RUN)
        self._keep_engine()

    @flow()
    async def _keep_engine(self) -> None:
        while self._engine:
            if not self.backend.fleet.engine.running and not self.backend.fleet.problem:
                await self.backend.read(self._engine.ensure, "engine")
            await asyncio.sleep(_SECONDS_BETWEEN_ENGINE_CHECKS)

    def on_unmount(self) -> None:
        gc.unfreeze()
        gc.set_threshold(*self._thresholds)
        sys.setswitchinterval(self._switch_interval)
        engine, self._engine = self._engine, None
        self.backend.threads.close()
        if engine:
            engine.stop()
        if self.theme != self._theme_at_start and not self.backend.read_only:
            themes.remember(self.backend.registry.home.path, self.theme)

    async def action_quit(self) -> None:
        if self._asking:  # asked to quit twice
            self.exit()
        elif self._ask_before_quitting and self._engine:
            self._ask_about_engine(self._engine)
        else:
            self.exit()

    @flow()
    async def _ask_about_engine(self, engine: ChildEngine) -> None:

        text = "The engine that this dashboard started serves your cards and keeps their timers. Stopping it ends that."
        self._asking = True
        if not await self.backend.read(engine.has_work):
            self.exit()
            return
        answer = await self.push_screen_wait(
            screens.Question("Quit?", text, [("l", "Leave it running"), ("q", "Stop it")])
        )
        self._asking = False
        if answer == "l":
            engine.leave_running()
        if answer:
            self.exit()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        offered = set()
        for node, binding, *_ in usable_bindings(screen, self.backend.read_only):
            if binding.tooltip and binding.action not in offered and not isinstance(node, Lines) and node is not self:
                offered.add(binding.action)
                run = partial(self.run_action, binding.action, node)
                yield SystemCommand(binding.tooltip, f"key: {self.get_key_display(binding)}", run)
        yield SystemCommand("Theme", "Change the colours", self.action_change_theme)

    def _fatal_error(self) -> None:
        """Textual's own crash screen prints local variables, and those can hold secrets. It has no public hook."""

        self.panic(Text(visible(traceback.format_exc(), multiline=True)))
