import pytest

from tests.actors.delivery.outside import Webhooks


@pytest.fixture
def webhooks():
    with Webhooks() as server:
        yield server
