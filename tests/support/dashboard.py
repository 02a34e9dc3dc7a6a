"""Driving the dashboard as a person would: by keys, and by what is on the screen."""

import asyncio
import contextlib
import time
from functools import partial
from unittest import mock

from textual import events
from textual._compositor import Compositor
from textual.keys import _character_to_key

from cardwatch_tui.app import CardwatchApp
from tests.support.cards import arguments, card_v1, skill

WIDE, SMALL = (170, 40), (80, 24)
_NAMED_KEYS = {"\t": "tab", "\r": "enter"}


class Operator:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def messages(self):
        return "\n".join(each.message for each in self.app._notifications)

    @property
    def cursor_row(self):
        return next((line for line in self.lines if line.startswith("│▌")), "")

    def order_of(self, *names):
        """Those of the names that the list shows, from top to bottom."""
        region = self.app.screen.view.table.region
        rows = [line[: region.right].split() for line in self.lines[region.y : region.bottom]]
        return [name for row in rows for name in names if name in row]

    async def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, f"it never came true:\n{self.text}\n{self.messages}"
            await asyncio.sleep(0.03)

    async def see(self, *texts):
        await self.until(lambda: (shown := self.text) and all(text in shown for text in texts))

    async def lose(self, text):
        await self.until(lambda: text not in self.text)

    async def told(self, text):
        await self.until(lambda: text in self.messages)
        self.app.clear_notifications()

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def type(self, text):
        """Much quicker than pressing each key in turn."""
        for character in text:
            self.app.post_message(events.Key(_NAMED_KEYS.get(character) or _character_to_key(character), character))
        await self.pilot.pause()

    async def tab_to(self, label):
        """Go to a form's field, which may be below the fold."""
        for _ in self.app.screen.focus_chain:
            if any(str(each.content) == label for each in self.app.focused.parent.query(".label")):
                return await self.see(label)
            await self.press("tab")
        raise AssertionError(f"no field is labelled {label}:\n{self.text}")

    async def click_on(self, text, **options):
        await self.see(text)
        y, line = next((y, line) for y, line in enumerate(self.lines) if text in line)
        await self.pilot.click(offset=(line.index(text), y), **options)

    async def elsewhere(self, work, *arguments, **options):
        """Change the registry from outside the dashboard's own actions."""
        return await self.app.backend.write(partial(work, *arguments, **options))


@contextlib.asynccontextmanager
async def dashboard(registry, size=WIDE, *, paint=False, **options):
    """Painting every frame is half of a test's cost, so by default only those that it looks at are painted."""
    app = CardwatchApp(registry, **{"manage_engine": False} | options)
    unpainted = mock.patch.object(Compositor, "render_update", return_value=None)
    with contextlib.nullcontext() if paint else unpainted:
        async with app.run_test(size=size) as pilot:
            yield Operator(app, pilot)


def booking(most=9, **members):
    seats = {"type": "integer", "minimum": 1, "maximum": most}
    return card_v1(skill("book", inputSchema=arguments("seats", seats=seats)), "cancel", **members)


class Peers:
    """Peers served from one site. Each method blocks in a thread, since the registry runs a loop of its own."""

    def __init__(self, registry, site):
        self._registry, self._site = registry, site

    def serve(self, name, card, **options):
        return self._site.put(card, f"/{name}.json", **options)

    async def add(self, name, card=None, settings=None):
        await asyncio.to_thread(self._registry.peers.add, self.serve(name, card or booking()), name, settings)

    async def change(self, name, card, **options):
        self.serve(name, card, **options)
        await asyncio.to_thread(self._registry.peers.poll, [name])
