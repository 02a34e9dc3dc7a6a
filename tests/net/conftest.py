import pytest
import trustme

from tests.support.network import Zone, pretending


@pytest.fixture
async def fetcher():
    async with pretending() as opened:
        yield opened


@pytest.fixture
def zone():
    server = Zone()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture
def ca_file(authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return str(tmp_path / "ca.pem")
