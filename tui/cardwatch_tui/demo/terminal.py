"""The demo in a terminal. However it is told to end, it ends by the same way out."""

import asyncio
import contextlib
import io
import signal
import sys
from collections.abc import Iterator
from queue import SimpleQueue
from typing import Any

from cardwatch_tui.app import CardwatchApp
from cardwatch_tui.demo.world import running_demo


@contextlib.contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """A signal is only noted, so that it can never cut the setting up or the clearing away in half."""
    noted: list[int] = []
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {number: signal.signal(number, lambda received, _: noted.append(received)) for number in numbers}
    try:
        yield noted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Screen(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


@contextlib.contextmanager
def _outliving_the_terminal() -> Iterator[None]:
    """Textual draws on sys.__stderr__, and never exits once a write has failed, as it does when the window closes."""
    original = sys.__stderr__
    assert original
    screen = io.BufferedWriter(_Screen(original.fileno(), "w", closefd=False))
    with io.TextIOWrapper(screen, original.encoding, original.errors) as forgiving:
        vars(sys).update(__stderr__=forgiving)
        try:
            yield
        finally:
            vars(sys).update(__stderr__=original)


def show_demo() -> int:
    """Returns the exit code."""
    news: SimpleQueue[str] = SimpleQueue()
    news.put("These agents are invented. shipping has just broken our checkout: press 2 to see the proof.")
    with _noting_signals() as signals, running_demo(tell=news.put) as registry, _outliving_the_terminal():
        dashboard = CardwatchApp(registry, listen="127.0.0.1:0", manage_engine=True, ask_before_quitting=False)

        async def pass_on_news_and_signals(_: object) -> None:
            while dashboard.return_code is None:
                if signals:
                    dashboard.exit()
                elif not news.empty() and not dashboard.screen.is_modal:  # it would cover a dialog's buttons
                    dashboard.notify(news.get(), timeout=10)
                await asyncio.sleep(0.1)

        if not signals:
            dashboard.run(auto_pilot=pass_on_news_and_signals)
    return 128 + signals[0] if signals else 2 if dashboard.return_code else 0
