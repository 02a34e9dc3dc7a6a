import pytest

from cardwatch.operations.context import Context
from tests.support.network import pretending


@pytest.fixture
def names(monkeypatch):
    """Puts the registry into the made-up internet, and holds its host names."""
    known = {}
    monkeypatch.setattr(Context, "fetcher", lambda _: pretending(known))
    return known
