import pytest

from cardwatch.publish.state import Publishing
from cardwatch_tui.live import backend
from cardwatch_tui.screens import main
from tests.support.cards import save
from tests.support.dashboard import Peers, booking


@pytest.fixture(autouse=True)
def quick_readings(monkeypatch):
    monkeypatch.setattr(backend, "_SECONDS_BETWEEN_READINGS", 0.2)
    monkeypatch.setattr(main, "_SECONDS_BETWEEN_MOUNTS", 60)  # a view is then mounted only when it is asked for
    monkeypatch.delenv("TEXTUAL_THEME", raising=False)


@pytest.fixture
def peers(registry, site):
    return Peers(registry, site)


@pytest.fixture
def desk(registry, tmp_path):
    """The file of a card of ours, published as `desk`."""
    path = save(tmp_path / "desk.json", booking())
    registry.owned.own("desk", Publishing(str(path)))
    return path
