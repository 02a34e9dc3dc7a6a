import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from cardwatch import Registry
from tests.support.commands import Cardwatch
from tests.support.guard import sitecustomize as guard
from tests.support.servers import Site

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

os.environ["PYTHONPATH"] = str(Path(guard.__file__).parent)
for _name in [
    name for name in os.environ if name.lower().endswith("_proxy") or name in ("NO_COLOR", "PYTHONDONTWRITEBYTECODE")
]:
    del os.environ[_name]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a registry of its own."""
    path = tmp_path / "home"
    monkeypatch.setenv("CARDWATCH_HOME", str(path))
    return path


@pytest.fixture
def registry(home):
    with Registry(home) as opened:
        yield opened


@pytest.fixture
def make_site():
    """Starts web servers on loopback, and stops them after the test."""
    sites = []

    def make(**options):
        sites.append(Site(**options))
        return sites[-1]

    yield make
    for each in sites:
        each.stop()


@pytest.fixture
def site(make_site):
    return make_site()


@pytest.fixture
def cardwatch(home):
    """The command line."""
    commands = Cardwatch(home)
    yield commands
    commands.stop_all()


@pytest.fixture(scope="session")
def shared_data():
    path = Path(__file__).parents[2] / "shared" / "data"
    if not path.is_dir():
        pytest.skip("the corpus of real cards is not beside this checkout")
    return path
