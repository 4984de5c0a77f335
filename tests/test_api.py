import asyncio
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import apieval
from tests.conftest import wait_until

PUBLIC = "ApievalError Comparison Provider Question ReplayMiss Reply Request Result Run Score Settings __version__"
PUBLIC += " compare evaluate evaluate_sync load_run score"


@pytest.fixture
def settings(fake, questions):
    return apieval.Settings(provider="anthropic", base_url=fake.url, benchmark=questions)


def test_the_export_list():
    assert apieval.__all__ == dir(apieval) == PUBLIC.split()
    assert all(getattr(apieval, name) for name in apieval.__all__)
    assert not hasattr(apieval, "HttpProvider")


def test_evaluate_load_score_and_compare(settings, fake, cli):
    result = asyncio.run(apieval.evaluate(settings))
    assert (round(result.score.macro, 2), result.stopped, len(result.run.rows)) == (66.67, None, 12)
    assert apieval.score(apieval.load_run(result.run.path)) == result.score == apieval.score(str(result.run.path))
    assert result.score.to_json() == cli("score", result.run.path, "--json").json
    fake.model = lambda seen: "ABCD"[seen.codes[0].clip % 4]
    comparison = apieval.compare(result.run, apieval.evaluate_sync(settings.changed(effort="low")).run.path)
    assert (round(comparison.macro.difference, 2), comparison.settings) == (33.33, {"effort": [None, "low"]})


def test_the_blocking_form_works_inside_a_running_loop(settings):
    async def notebook_cell():
        return apieval.evaluate_sync(settings)

    assert asyncio.run(notebook_cell()).score.complete


def test_an_interrupt_keeps_the_replies_in_flight(settings, fake):
    def interrupt():
        wait_until(lambda: len(fake.arrived) == 2)
        os.kill(os.getpid(), signal.SIGINT)

    fake.latency = lambda seen: 0.5
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        apieval.evaluate_sync(settings.changed(concurrency=2, yes=True, out="run"))
    assert len(apieval.load_run("run").rows) == len(fake.arrived) == 2


def test_questions_as_objects(fake, questions):
    settings = apieval.Settings(provider="anthropic", base_url=fake.url, videos=questions.parent)
    common = {"question": "Which?", "candidates": ("0", "1", "2", "3")}
    asked = [
        apieval.Question(video=Path("1.mp4"), answer="1", start=1, **common),
        apieval.Question(video=["0.mp4", questions.parent / "1.mp4"], answer=("0", "1"), task="order", **common),
    ]
    fake.model = lambda seen: "[A, B]" if "brackets" in seen.text else "B" if seen.codes[0].time >= 1 else "A"
    result = apieval.evaluate_sync(settings, questions=iter(asked))
    assert {name: task.em for name, task in result.score.tasks.items()} == {"questions": 100, "order": 100}
    assert apieval.evaluate_sync(settings, questions=asked[:1]).run.path != result.run.path
    assert len(fake.served) == 2
    with pytest.raises(apieval.ApievalError, match=r'row 0: `answer` "B" is not one of the candidates'):
        apieval.evaluate_sync(settings, questions=[apieval.Question(video="1.mp4", answer="B", **common)])
    with pytest.raises(apieval.ApievalError, match=r"questions\[0\] is a dict"):
        apieval.evaluate_sync(settings, questions=[{}])


def test_errors_are_raised_and_a_cap_is_a_result(settings, monkeypatch):
    with pytest.raises(apieval.ApievalError, match="Did you mean `effort`"):
        apieval.Settings(efort="low")
    with pytest.raises(apieval.ApievalError, match="matches no task"):
        apieval.evaluate_sync(settings.changed(task="three"))
    dry = apieval.evaluate_sync(settings.changed(dry_run=True))
    assert (dry.run, dry.forecast.requests, dry.forecast.likely_usd > 0) == (None, 12, True)
    capped = apieval.evaluate_sync(settings.changed(max_cost=0))
    assert (capped.stopped.cause, capped.score.macro, capped.remaining.requests) == ("cap", None, 12)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not-the-right-key")
    with pytest.raises(apieval.ApievalError, match="401"):
        apieval.evaluate_sync(settings.changed(max_cost=1))


def test_the_fixture_records_when_asked_and_then_replays(pytester, fake, monkeypatch):
    source = f"""
        import apieval

        def test_colours(apieval_replay):
            settings = apieval.Settings(provider="anthropic", base_url="{fake.url}", benchmark="demo", task="colour")
            assert apieval_replay("colours", settings).score.macro == 50
    """
    fake.model = lambda seen: "A"
    pytester.makepyfile(source)
    pytester.runpytest().stdout.fnmatch_lines(["*colours.jsonl does not exist*--apieval-record*"])
    assert not fake.arrived
    pytester.runpytest("--apieval-record").assert_outcomes(passed=1)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("APIEVAL_CACHE_DIR", "empty")
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
    assert len(fake.arrived) == 4
    assert not (pytester.path / "runs").exists()


def test_the_plugin_loads_next_to_nothing():
    script = "import sys, pytest; old = set(sys.modules); import apieval.pytest_plugin; print(*set(sys.modules) - old)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert sorted(loaded) == ["apieval", "apieval.errors", "apieval.pytest_plugin", "apieval.version"]
