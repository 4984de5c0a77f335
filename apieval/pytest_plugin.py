"""The `apieval_replay` fixture. pytest loads this at every start, so it imports nothing until the fixture is used."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

import apieval

if TYPE_CHECKING:
    from apieval_providers.function import ModelFunction


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("apieval").addoption(
        "--apieval-record", action="store_true", help="Ask the real model, and write the cassettes of apieval_replay."
    )


@pytest.fixture
def apieval_replay(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Callable[..., apieval.Result]:
    """`apieval_replay(name, settings)` evaluates from cassettes/<name>.jsonl beside the test's file."""

    def replay(
        name: str,
        settings: apieval.Settings | None = None,
        *,
        questions: Iterable[apieval.Question] | None = None,
        model: ModelFunction | None = None,
    ) -> apieval.Result:
        cassette = request.path.parent / "cassettes" / Path(f"{name.removesuffix('.jsonl')}.jsonl")
        recording = request.config.getoption("--apieval-record")
        if not recording and not cassette.exists():
            pytest.fail(f"{cassette} does not exist. Record it: pytest --apieval-record", pytrace=False)
        tape = {"record" if recording else "replay": cassette, "out": tmp_path_factory.mktemp("apieval")}
        result = apieval.evaluate_sync(
            (settings or apieval.Settings()).changed(**tape), questions=questions, model=model
        )
        if result.score and not result.score.finished:
            reason = result.stopped.message if result.stopped else " ".join(result.score.notes)
            pytest.fail(f"{cassette} is not whole. {reason}", pytrace=False)
        return result

    return replay
