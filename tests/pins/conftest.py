import pytest

from tests.pins import cases


@pytest.fixture
def proxied(fake, monkeypatch):
    """The fake, standing in for `cases.HOST`."""
    for name, value in cases.environment(fake.url).items():
        monkeypatch.setenv(name, value)
    return fake
