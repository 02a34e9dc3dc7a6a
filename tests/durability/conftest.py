import pytest

from tests.support.forks import Forks


@pytest.fixture(scope="session")
def forks():
    started = Forks()
    yield started
    started.close()
