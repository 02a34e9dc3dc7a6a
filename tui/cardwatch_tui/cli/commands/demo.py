"""The dashboard on a throwaway registry."""

import contextlib
import signal
from collections.abc import Callable, Iterator

import typer

from cardwatch_tui.cli.base import SERVICE, app


@contextlib.contextmanager
def _when_told_to_stop(handle: Callable[[int], None]) -> Iterator[None]:
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {number: signal.signal(number, lambda received, _: handle(received)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@app.command(rich_help_panel=SERVICE)
def demo() -> None:
    """Open the dashboard on a dozen invented agents that run on this machine. Nothing is kept."""
    import asyncio

    from cardwatch_tui.app import CardwatchApp
    from cardwatch_tui.demo.world import running_demo

    # A signal is only noted, so that it can never cut the setting up or the clearing away in half.
    signals: list[int] = []
    with _when_told_to_stop(signals.append), running_demo() as registry:
        dashboard = CardwatchApp(registry, listen="127.0.0.1:0", manage_engine=True, ask_before_quitting=False)

        async def quit_when_told(_: object) -> None:
            while not signals:
                await asyncio.sleep(0.2)
            dashboard.exit()

        if not signals:
            dashboard.run(auto_pilot=quit_when_told)
    raise typer.Exit(128 + signals[0] if signals else dashboard.return_code or 0)
