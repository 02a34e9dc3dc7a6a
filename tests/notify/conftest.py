import pytest

from tests.support.receivers import Hook


@pytest.fixture
def hook(make_site):
    return Hook(make_site())
