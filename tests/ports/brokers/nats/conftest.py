import nats
import pytest

from tests.support.nats import NatsServer, connected


@pytest.fixture
def server(tmp_path):
    with NatsServer(tmp_path) as server:
        yield server


@pytest.fixture
async def worker(server):
    async with connected(server.url) as broker:
        await broker.create_streams()
        yield broker


@pytest.fixture
async def plain(server):
    """nats-py as anybody would use it."""
    async with await nats.connect(server.url) as client:
        yield client
