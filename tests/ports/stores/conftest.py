import pytest

from tests.support.stores import DATABASES, empty_store, opened


@pytest.fixture(params=DATABASES)
def database(request):
    return request.param


@pytest.fixture
async def url(database, tmp_path):
    return await empty_store(database, tmp_path)


@pytest.fixture
async def store(url):
    async with opened(url) as store:
        yield store


@pytest.fixture
async def other(url, store):
    """The same store, as another process has it open."""
    async with opened(url) as other:
        yield other
