import pytest


@pytest.fixture
async def world(tmp_path, monkeypatch):
    from tests.support.world import World  # the whole engine, which most tests have no need to import

    world = World(tmp_path)
    monkeypatch.setattr("ctrlflow.ops.wiring.open_broker", world.open_broker)
    yield world
    await world.stop()
