"""Python functions as models."""

import asyncio
import functools
import threading
import time
from functools import partial

import pytest

import apieval
from tests import clips


@pytest.fixture
def settings(questions):
    return apieval.Settings(benchmark=questions, limit=4, frames=3)


def sees(request):
    return "ABCD"[clips.read(request.frames[0]).clip % 4]


async def sees_later(request):
    await asyncio.sleep(0)
    return sees(request)


class Checkpoint:
    def __init__(self, answer=sees):
        self.answer, self.requests, self.threads = answer, [], set()

    def __call__(self, request):
        self.requests.append(request)
        self.threads.add(threading.current_thread())
        return self.answer(request)


@pytest.mark.parametrize("function", [sees_later, functools.partial(sees), lambda request: sees_later(request)])
def test_any_kind_of_function_is_scored(settings, function):
    assert apieval.evaluate_sync(settings, model=function).score.micro == 100


def test_it_gets_frames_and_times_on_the_callers_thread(settings):
    result = apieval.evaluate_sync(settings, model=(model := Checkpoint()))
    assert (model.threads, result.score.model) == ({threading.current_thread()}, "Checkpoint")
    request = model.requests[0]
    assert request.text in [row["prompt"] for row in result.run.rows]
    assert list(request.times) == pytest.approx([clips.read(frame).time for frame in request.frames], abs=0.15)


def test_it_leaves_the_loop_free_and_is_called_one_at_a_time(settings):
    async def main():
        loop = asyncio.get_running_loop()
        model = Checkpoint(lambda request: asyncio.run_coroutine_threadsafe(sees_later(request), loop).result(20))
        return (await apieval.evaluate(settings, model=model)).score.micro, len(model.threads)

    assert asyncio.run(main()) == (100, 1)


def test_concurrency_calls_it_at_once(settings):
    both = threading.Barrier(2, timeout=20)
    result = apieval.evaluate_sync(settings.changed(concurrency=2), model=lambda request: str(both.wait()))
    assert result.score.counts["answered"] == 4


def test_an_exception_or_another_type_fails_the_question_once(settings):
    outcomes = iter([ConnectionError("out of memory"), StopIteration(), None, ""])

    def answer(request):
        if isinstance(outcome := next(outcomes), Exception):
            raise outcome
        return outcome

    result = apieval.evaluate_sync(settings, model=(model := Checkpoint(answer)))
    assert (len(model.requests), result.score.counts["answered"], result.score.micro) == (4, 1, None)
    assert {row["error"] for row in result.run.rows if row["status"] == "failed"} == {
        "Checkpoint raised ConnectionError: out of memory",
        "Checkpoint raised StopIteration",
        "Checkpoint returned a NoneType, and must return the reply's text",
    }


@pytest.mark.parametrize("out", [None, "run"])
def test_without_a_revision_each_checkpoint_is_asked(settings, out):
    settings = settings.changed(out=out)
    first = apieval.evaluate_sync(settings, model=Checkpoint())
    second = apieval.evaluate_sync(settings, model=Checkpoint(lambda request: "no idea"))
    broken = apieval.evaluate_sync(settings, model=Checkpoint(lambda request: 1 / 0))
    assert (first.score.micro, second.score.micro, broken.score.counts["answered"]) == (100, 0, 0)
    assert out or apieval.score(first.run.path).micro == 100


def test_another_training_never_gets_the_score_of_one_with_the_same_names(settings):
    scores = []
    for out in ("first", "second", None, None):
        for function in (lambda request: "no idea", sees):
            named = settings.changed(revision="step-100", model="answer", out=out and f"{out}-{len(scores)}")
            scores.append(apieval.evaluate_sync(named, model=partial(call, function)).score.micro)
    assert scores == [0, 100] * 4


def call(function, request):
    return function(request)


def test_a_revision_resumes_its_own_folder_and_shares_a_cache_that_is_named(settings):
    model, named = Checkpoint(), settings.changed(revision="step-1", out="run")
    shared = [named.changed(out=out, cache_dir="ours") for out in ("a", "b")]
    for each in (named, named, *shared):
        assert apieval.evaluate_sync(each, model=model).score.micro == 100
    assert len(model.requests) == 8


def test_record_and_replay(settings):
    apieval.evaluate_sync(settings.changed(record="tape.jsonl"), model=(model := Checkpoint()))
    for function in (model, None):
        assert apieval.evaluate_sync(settings.changed(replay="tape.jsonl"), model=function).score.micro == 100
    assert len(model.requests) == 4


@pytest.mark.parametrize("raised", [KeyboardInterrupt, SystemExit])
def test_an_interrupt_inside_the_function_keeps_the_earlier_answers(settings, raised):
    def answer(request):
        if len(model.requests) == 3:
            raise raised
        time.sleep(0.01)
        return sees(request)

    model, named = Checkpoint(answer), settings.changed(revision="step-1", out="run")
    with pytest.raises(raised):
        apieval.evaluate_sync(named, model=model)
    assert [row["status"] for row in apieval.load_run("run").rows] == ["answered"] * 2
    assert (apieval.evaluate_sync(named, model=model).score.micro, len(model.requests)) == (100, 5)


def test_settings_that_it_cannot_honour_are_refused(settings):
    refused = {"provider": "openai", "temperature": 0, "constrain": True, "media": "video", "tier": "batch"}
    for name, value in (refused | {"max_output_tokens": 9, "timeout": 1, "max_cost": 1, "price": "1,2"}).items():
        with pytest.raises(apieval.ApievalError, match=f"`{name}`"):
            apieval.evaluate_sync(settings.changed(**{name: value}), model=sees)
    with pytest.raises(apieval.ApievalError, match="takes a function"):
        apieval.evaluate_sync(settings, model="gpt-6-luna")
    with pytest.raises(apieval.ApievalError, match="model=function"):
        apieval.evaluate_sync(settings.changed(provider="python"))
