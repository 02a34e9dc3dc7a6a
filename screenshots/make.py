"""Regenerate every picture in this folder from the running dashboard, on the demo's registry.

Run `python screenshots/make.py`. It needs the `dev` extra, and the Fira Code and DejaVu fonts.
"""

import asyncio
import html
import os
import re
import sys
import time
from pathlib import Path
from unittest import mock

import resvg_py

from cardwatch.engine.child import ChildEngine
from cardwatch_tui.app import CardwatchApp
from cardwatch_tui.demo.world import running_demo
from cardwatch_tui.screens.view import GoTo

WIDE, SMALL = (168, 40), (80, 24)
# Each scene: the terminal's size, the keys to press, and a pattern that must then be on screen.
SCENES = {
    "peers": (WIDE, "1 @shipping", "Open alerts"),
    "peer-skills": (WIDE, "1 @shipping right", "required"),
    "peer-trust": (WIDE, "1 @address-check right right right", "Unsigned paths"),
    "peer-history": (WIDE, "1 @shipping left left", "Revision 2 → 3"),
    "alerts": (WIDE, "1 @shipping v", "Witness"),
    "alert-security": (WIDE, "1 @fraud-check v", "Diff"),
    "owned": (WIDE, "@support right", "The gate refuses"),
    "degrade": (WIDE, "@checkout d =database␣failover tab tab =30m", "until"),
    "skills": (WIDE, "4 / =order enter j j", "Input"),
    "needs": (WIDE, "5 ~shipping down", "Sample request"),
    "try-a-skill": (WIDE, "1 @tax right enter ~Input t ~curl ctrl+s", "Output"),
    "help": (WIDE, "1 ?", "Symbols"),
    "small-peers": (SMALL, "1 @shipping", "Open alerts"),
    "small-alert": (SMALL, "1 @shipping v ~hits enter", "Witness"),
    "alert-mcp": (WIDE, "1 @helpdesk v", "3 tools"),
    "timeline": (WIDE, "6 ~helpdesk / =shipping enter j", "Diff"),
    "report": (SMALL, "R", r"shipping +\d\d\."),
    # The last, since checkout stays degraded.
    "enforced": (WIDE, "@checkout d =database␣failover tab tab =30m ~until enter ~\\d\\d␣calls", "by 2 replicas"),
}


def on_screen(app):
    spans = re.findall(r">([^<]*)</text>", app.export_screenshot(simplify=True))
    return html.unescape("".join(spans)).replace("\xa0", " ")


async def until(condition, what):
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"never saw {what}")
        await asyncio.sleep(0.05)


async def play(app, pilot, steps):
    """`@name` goes to an agent, `=text` types, `~pattern` waits for it, and anything else is a key."""
    for step in steps.split():
        text = step[1:].replace("␣", " ")
        if step.startswith("@"):
            app.screen.post_message(GoTo(step[1:]))
        elif step.startswith("~"):
            await until(lambda text=text: re.search(text, on_screen(app)), step)
        else:
            await pilot.press(*(text if step.startswith("=") else [step]))
        await pilot.pause(0.3)


def save(app, path):
    svg = re.sub(r"@font-face \{.*?\}", "", app.export_screenshot(title="cardwatch"), flags=re.DOTALL)
    svg = svg.replace(
        "font-family: Fira Code", "font-variant-ligatures: none; font-family: Fira Code, DejaVu Sans Mono"
    )
    path.write_bytes(bytes(resvg_py.svg_to_bytes(svg_string=svg.replace("arial", "DejaVu Sans"))))


async def shoot(registry, name, folder):
    size, steps, proof = SCENES[name]
    app = CardwatchApp(registry, manage_engine=False)
    async with app.run_test(size=size) as pilot:
        await play(app, pilot, steps)
        await until(lambda: re.search(proof, on_screen(app)), f"'{proof}' in {name}:\n{on_screen(app)}")
        for theme in ("dark", "light"):
            app.theme = f"cardwatch-{theme}"
            await pilot.pause(0.3)
            save(app, folder / f"{name}-{theme}.png")
        app.theme = "cardwatch-dark"


def main(names, folder=Path(__file__).parent):
    with (
        mock.patch.dict(os.environ, CARDWATCH_USER="sam"),  # for the actors in the timeline
        running_demo(played=True) as registry,
        mock.patch.object(Path, "home", lambda: registry.home.path.parent),  # for the path in the header
    ):
        engine = ChildEngine(registry, "127.0.0.1:0")
        engine.ensure()
        try:
            asyncio.run(until(lambda: registry.engine().address, "the engine"))
            asyncio.run(until(lambda: registry.needs.of("checkout"), "the first calls"))
            registry.owned.confirm(registry.agents.owned_names())
            for _ in range(10):  # fills the strips of recent polls
                registry.peers.poll()
            for name in names:
                asyncio.run(shoot(registry, name, folder))
        finally:
            engine.stop()


if __name__ == "__main__":
    main(sys.argv[1:] or SCENES)
