import pytest

from tests.actors.issue.office import Office


@pytest.fixture
def office(world, monkeypatch):
    """Workers remember no listeners, so that a deploy has nothing to wait out."""
    monkeypatch.setattr("ctrlflow.actors.host.listeners.TRUSTED_S", 0)
    return Office(world)
