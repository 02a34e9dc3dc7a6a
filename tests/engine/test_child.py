"""The engine that a dashboard starts."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

from cardwatch.engine.child import ChildEngine
from tests.support.cards import card_v1, save
from tests.support.commands import eventually

PARENT = """import sys
from cardwatch import Registry
from cardwatch.engine.child import ChildEngine
child = ChildEngine(Registry(), "127.0.0.1:0")
child.ensure()
if sys.stdin.read() == "leave":
    child.leave_running()
"""


@pytest.fixture
def child(registry, monkeypatch):
    monkeypatch.setattr("cardwatch.engine.child._RETRY_AFTER", 1)
    started = ChildEngine(registry, "127.0.0.1:0")
    yield started
    started.stop()


@pytest.fixture
def parent(registry):
    """A process with a running child engine."""
    with subprocess.Popen([sys.executable, "-c", PARENT], stdin=subprocess.PIPE, text=True) as process:
        eventually(lambda: registry.engine().running)
        yield process
    if (status := registry.engine()).running:
        with contextlib.suppress(ProcessLookupError):
            os.kill(status.pid, signal.SIGKILL)


def test_it_yields_to_run_and_returns_after_it(cardwatch, registry, child, tmp_path):
    eventually(lambda: child.ensure() or registry.engine().child)
    assert not child.has_work()
    cardwatch("own", save(tmp_path / "card.json", card_v1()), "--name", "desk")
    assert child.has_work()

    run = cardwatch.start("run", "--listen", "127.0.0.1:0")
    eventually(lambda: child.ensure() or registry.engine().pid == run.pid)
    eventually(lambda: child.ensure() or not child.ours)
    run.kill()
    eventually(lambda: child.ensure() or registry.engine().child)
    child.stop()
    assert not registry.engine().running


def test_it_ends_with_a_killed_parent(registry, parent):
    parent.kill()
    eventually(lambda: not registry.engine().running)
    eventually(lambda: registry.home.log.read_text().endswith("info stopped\n"))


def test_it_can_be_left_running(cardwatch, registry, parent, tmp_path):
    parent.communicate("leave")
    (published,) = cardwatch.json("own", save(tmp_path / "card.json", card_v1()), "--name", "desk")
    assert published["state"] == "live"
    assert registry.engine().running


def test_it_logs_why_it_could_not_start(registry, child):
    assert not registry.engine().running
    registry.home.config.write_text("intervall = 5")
    child.ensure()
    eventually(lambda: not child.ours)
    assert "did you mean 'interval'" in registry.home.log.read_text()
