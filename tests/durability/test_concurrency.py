"""An engine, live readers, backups and many commands at once."""

import contextlib
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from cardwatch import Registry
from tests.support.cards import card_v1, save
from tests.support.commands import Cardwatch, eventually
from tests.support.receivers import Hook, break_card, watch
from tests.support.servers import CARD, Page, as_bytes


def follow(home, done):
    """What a dashboard ends up showing, having read only what changed since its cursor."""
    shown, cursor, last = {}, None, False
    with Registry(home) as registry:
        while not last:
            last = done.wait(0.02)
            update = registry.agents.since(cursor)
            shown.update({agent.name: agent.revision for agent in update.agents})
            cursor = update.cursor
            registry.alerts.inbox()
    return shown


def test_nothing_is_locked_out_or_lost_and_each_backup_restores(cardwatch, registry, home, site, forks, tmp_path):
    watch(cardwatch, site, "restless", "--every", "0.1s")
    site.pages["/restless.json"] = lambda *_: Page(as_bytes(card_v1("book", "cancel", f"new-{len(site.requests)}")))
    cardwatch("own", save(tmp_path / "card.json", card_v1()), "--name", "desk", "--new-key")
    engine, done = cardwatch.engine(), threading.Event()
    copies = [tmp_path / f"copy-{number}" for number in range(3)]
    commands = [["keys", "rotate", "desk"], ["degrade", "desk", "--reason", "storm"]]
    for number, copy in enumerate(copies):
        copy.mkdir()
        commands += [
            ["add", site.put(card_v1(), f"/{number}.json"), "--name", f"peer-{number}"],
            ["need", f"ours-{number}", "restless", "--skill", "book"],
            ["backup", copy / "registry.db"],
            ["poll", "restless"],
        ]
    with ThreadPoolExecutor() as pool:
        dashboards = [pool.submit(follow, home, done) for _ in range(2)]
        try:
            endings = forks.together(home, commands)
            served = httpx.get(f"{engine.url}/desk{CARD}")
            engine.terminate()
            engine.wait(20)
        finally:
            done.set()

    assert [ending for ending in endings if ending.code] == []
    assert ("storm" in served.text, len(served.json()["signatures"])) == (True, 2)
    assert len(registry.store.needs.of_peer(registry.agents.get("restless").id)) == 3
    truth = {agent.name: agent.revision for agent in registry.agents.all()}
    assert len(truth) == 5
    assert [each.result() for each in dashboards] == [truth, truth]
    assert " fault " not in engine.log.read_text()

    for copy in copies:
        with contextlib.closing(sqlite3.connect(copy / "registry.db")) as connection:
            assert connection.execute("PRAGMA foreign_key_check").fetchall() == []
        shutil.copytree(home / "keys", copy / "keys")
        restored = Cardwatch(copy)
        restored("show", "restless")
        restored("degrade", "desk", "--reason", "restored", code=None)
        assert restored.json("show", "desk")[0].items() >= {"trust": "verified", "available": False}.items()


def test_a_receiver_that_is_down_while_the_engine_is_killed_gets_every_alert(cardwatch, registry, site, make_site):
    hook = Hook(make_site())
    cardwatch("notify", "add", hook.url)
    hook.site.stop()
    names = ["first", "second", "third"]
    for name in names:
        watch(cardwatch, site, name, "--every", "0.1s")

    def breaks(name):
        break_card(site, name)
        eventually(lambda: registry.notifications.channels()[0].waiting == names.index(name) + 1)

    engine = cardwatch.engine()
    breaks("first")
    breaks("second")
    eventually(lambda: "connection refused" in registry.notifications.channels()[0].problem)
    engine.kill()
    engine.wait()
    cardwatch.engine()
    breaks("third")
    hook.site.start()
    eventually(lambda: not registry.notifications.channels()[0].waiting, seconds=90)
    assert hook.agents == names
