import httpx
import pytest

from tests.support.commands import Cardwatch
from tests.support.owning import Desk, running_engine


@pytest.fixture
def desk(cardwatch, registry, tmp_path):
    return Desk(cardwatch, registry, tmp_path)


@pytest.fixture
def engine(home):
    with running_engine(home) as url:
        yield url


@pytest.fixture
def peer(tmp_path):
    """The command line of someone else, who watches our card."""
    return Cardwatch(tmp_path / "peer")


@pytest.fixture(scope="session")
def http():
    with httpx.Client() as client:
        yield client
