import pytest


@pytest.fixture
def instead(monkeypatch):
    """Replaces a method with a function that is given the real one first."""

    def patch(owner, name, broken):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments, **named: broken(real, *arguments, **named))

    return patch
