import pytest

from tests.fake.hub import serving_hub


@pytest.fixture(scope="session")
def _hub():
    with serving_hub() as server:
        yield server


@pytest.fixture
def hub(_hub, monkeypatch):
    """It stands for GitHub too, and for the hub of a command that names no mirror."""
    _hub.__init__()
    monkeypatch.setenv("HF_ENDPOINT", _hub.url)
    monkeypatch.setenv("HF_TOKEN", "hf_synthetic")
    monkeypatch.setattr("apieval.benchmarks.fetch.annotations.GITHUB", f"{_hub.url}/github")
    monkeypatch.setattr("apieval.benchmarks.fetch.hub.RETRY_WAITS_S", (0, 0, 0, 0))
    return _hub


@pytest.fixture
def fetch(cli, hub):
    return lambda name, *words, **options: cli("data", "fetch", name, "--source", hub.url, *words, **options)
