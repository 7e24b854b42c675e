import pytest


@pytest.fixture(autouse=True)
def prompt_deploys(monkeypatch):
    """Workers remember no listeners, so that a deploy has nothing to wait out."""
    monkeypatch.setattr("ctrlflow.actors.host.listeners.TRUSTED_S", 0)
