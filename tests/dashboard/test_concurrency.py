"""An engine, two dashboards on real terminals, and many commands at once."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

from tests.support.cards import card_v1
from tests.support.commands import COMMAND
from tests.support.receivers import watch
from tests.support.servers import Page, as_bytes
from tests.support.terminal import terminal

SHARED = ["shared", "shared-1", "shared-2"]


def label_the_shared_peers(screen, side):
    """One more is marked each time, so that each saving has a message of its own."""
    screen.press("/", "inverts")
    screen.press("shared\r", "faults")
    for number in range(len(SHARED)):
        screen.press(" ", f"{number + 1} marked")
        screen.press("e", "Add labels")
        screen.press(f"\t{side}-{number}\r", f"Saved {', '.join(SHARED[: number + 1])}")


def test_nothing_is_locked_out_or_lost(cardwatch, registry, home, site):
    for name in SHARED:
        watch(cardwatch, site, name, "--every", "0.1s")
    site.pages["/shared.json"] = lambda *_: Page(
        as_bytes(card_v1("book", "cancel", description=str(len(site.requests))))
    )
    engine, env = cardwatch.engine(), os.environ | {"CARDWATCH_HOME": str(home)}
    with terminal(*COMMAND, env=env) as left, terminal(*COMMAND, env=env) as right, ThreadPoolExecutor() as pool:
        for screen in (left, right):
            screen.wait_for("Watching")
        typing = [pool.submit(label_the_shared_peers, *each) for each in ((left, "left"), (right, "right"))]
        added = 0
        while added < 5 or not all(each.done() for each in typing):
            watch(cardwatch, site, f"peer-{added}")
            cardwatch("need", f"ours-{added}", "shared", "--skill", "book")
            cardwatch("poll", "shared")
            added += 1
        for each in typing:
            each.result()
        for screen in (left, right):
            screen.press("5", f"Needs {added} ")
            screen.press("1", rf"Peers \({added + len(SHARED)}\)")
            assert not re.search("is locked|has held it|is stale|unexpected", screen.drawn)

    labels = {f"{side}-{number}" for side in ("left", "right") for number in range(len(SHARED))}
    assert set(registry.agents.get("shared").settings.labels) == labels
    assert len(registry.needs.of("shared")) == added
    assert engine.poll() is None
    assert " fault " not in engine.log.read_text()
