"""A function as a training loop uses it: in batches, in a fixed order, and with its own loader."""

import dataclasses
import json
import logging
import pickle
import random
from pathlib import Path

import anyio
import pytest

import apieval
from apieval.media.store.pool import DecoderPool
from apieval_providers import function
from tests import clips
from tests.fake.core import PRICE_IN, PRICE_OUT


@pytest.fixture
def settings(questions):
    return apieval.Settings(benchmark=questions, frames=2, no_cache=True)


@pytest.fixture
def decoded(monkeypatch):
    """The videos whose frames are decoded. Each takes a random time, and one named in `broken` fails."""

    class Decoded(list):
        broken = None

    names, dice, run = Decoded(), random.Random(0), DecoderPool.run

    async def slowly(pool, job, *arguments):
        if job == "extract":
            names.append(name := arguments[1].path.name)
            await anyio.sleep(dice.random() / 30)
            if name == names.broken:
                raise apieval.errors.MediaError("it is damaged")
        return await run(pool, job, *arguments)

    monkeypatch.setattr(DecoderPool, "run", slowly)
    return names


def sees(request):
    return "ABCD"[clips.read(request.frames[0]).clip % 4]


def by_path(request):
    return "ABCD"[int(request.videos[0].path.stem) % 4]


class Batched:
    def __init__(self, answer=sees):
        self.answer, self.calls = answer, []

    def __call__(self, requests):
        self.calls.append([request.id for request in requests])
        return list(map(self.answer, requests))


def order_of(result):
    return [entry[0] for entry in result.run.record["order"]]


@pytest.mark.parametrize("size", [1, 5, 40])
def test_batches_follow_the_runs_order_however_long_decoding_takes(settings, decoded, size):
    result = apieval.evaluate_sync(settings.changed(batch_size=size, repeats=2), model=(model := Batched()))
    order = [name for name in order_of(result) for _ in range(2)]
    assert model.calls == [order[start : start + size] for start in range(0, 24, size)]
    assert result.score.micro == 100
    assert {row["media"]["frames"] for row in result.run.rows} == {2}


def test_a_batch_takes_each_step_of_a_strategy_together(settings, decoded):
    described = settings.changed(batch_size=3, limit=5, strategy="describe-first")
    order = order_of(apieval.evaluate_sync(described, model=(model := Batched())))
    assert model.calls == [order[:3], order[:3], order[3:], order[3:]]


def test_frames_that_are_not_read_are_not_decoded(settings, decoded, questions):
    requests = []
    result = apieval.evaluate_sync(settings, model=lambda request: requests.append(request) or by_path(request))
    assert (result.score.micro, decoded) == (100, [])
    assert {row["media"]["frames"] for row in result.run.rows} == {0}
    assert any("loaded the videos itself" in note for note in result.score.notes)
    request = next(request for request in requests if request.id == "q3")
    [(path, start, end)] = request.videos
    assert (request.task, path, start, end > 0) == ("two", questions.parent / "3.mp4", 0, True)


def test_a_request_can_be_copied_and_sent_to_another_rank(settings):
    def answer(request):
        sent = pickle.loads(pickle.dumps(request))
        assert (type(sent), type(sent.frames), sent.id) == (apieval.Request, list, request.id)
        return sees(dataclasses.replace(request, text=""))

    assert apieval.evaluate_sync(settings.changed(limit=2), model=answer).score.micro == 100


@pytest.mark.parametrize("place", [1, 5])
def test_a_broken_video_fails_only_its_own_question(settings, decoded, place):
    settings = settings.changed(batch_size=4)
    broken = order_of(apieval.evaluate_sync(settings, model=Batched(by_path)))[place]
    decoded.broken = f"{broken[1:]}.mp4"
    rows = apieval.evaluate_sync(settings, model=Batched()).run.rows
    assert {row["id"]: "it is damaged" in row["error"] for row in rows if not row["correct"]} == {broken: True}


def test_a_probe_of_frames_cannot_be_bypassed_by_the_path(settings):
    def answer(request):
        return "A" if not request.videos else by_path(request)

    with pytest.raises(apieval.ApievalError, match=r"shuffle probe leaves `request\.videos` empty"):
        apieval.evaluate_sync(settings.changed(probe="shuffle"), model=answer)
    assert apieval.evaluate_sync(settings.changed(probe="text-only"), model=answer).score.micro == 25


def test_equal_requests_keep_their_own_answers_in_a_resume_a_cache_and_a_cassette(questions):
    video = questions.parent / "0.mp4"
    twins = [apieval.Question(id=name, video=video, question="?", candidates=["x", "y"], answer=name) for name in "xy"]
    settings = apieval.Settings(frames=1, revision="1", cache_dir="ours")
    model = Batched(lambda request: "AB"["xy".index(request.id)])
    for more in ({"limit": 1}, {"record": "tape.jsonl"}, {"replay": "tape.jsonl", "cache_dir": None}):
        result = apieval.evaluate_sync(settings.changed(batch_size=2, **more), questions=twins, model=model)
        assert result.score.micro == 100
    assert sorted(model.calls) == [["x"], ["y"]]


def test_a_folder_and_a_cassette_whose_keys_have_no_ids_go_on(settings, monkeypatch):
    def as_it_was(provider, options, today=function.Function.__init__):
        today(provider, options)
        del provider.sent[function.SEES_QUESTION]

    settings, model = settings.changed(revision="1", out="run", batch_size=12), Batched()
    with monkeypatch.context() as earlier:
        earlier.setattr(function.Function, "__init__", as_it_was)
        apieval.evaluate_sync(settings.changed(limit=4, record="tape.jsonl"), model=model)
    assert apieval.evaluate_sync(settings, model=model).score.micro == 100
    assert list(map(len, model.calls)) == [4, 8]
    assert apieval.evaluate_sync(apieval.Settings(benchmark=settings.benchmark, replay="tape.jsonl")).score.micro == 100


def test_a_reply_gives_its_tokens_and_its_cut(settings):
    def answer(request):
        return apieval.Reply(text=sees(request), input_tokens=20, output_tokens=99_999, truncated=request.id == "q0")

    result = apieval.evaluate_sync(settings.changed(batch_size=6), model=(model := Batched(answer)))
    assert (result.score.counts["truncated"], result.score.counts["correct"], len(model.calls)) == (1, 11, 2)
    assert {row["usage"]["input_tokens"] for row in result.run.rows} == {20}
    assert not any(row.get("warnings") for row in result.run.rows)


def test_an_exception_keeps_its_traceback_and_a_resume_asks_its_batch_again(settings, caplog):
    def forward(request):
        if request.id == "q0" and not Path("mended").exists():
            raise MemoryError("on the GPU")
        return sees(request)

    settings, model = settings.changed(batch_size=4, revision="1", out="run"), Batched(forward)
    with caplog.at_level(logging.WARNING, "apieval"):
        result = apieval.evaluate_sync(settings, model=model)
    failed = [row for row in result.run.rows if row["status"] == "failed"]
    assert (len(failed), caplog.text.count("in forward")) == (4, 1)
    assert all('raise MemoryError("on the GPU")' in row["traceback"] for row in failed)
    assert "headline" not in result.score.flat()
    Path("mended").touch()
    assert apieval.evaluate_sync(settings, model=model).score.micro == 100
    assert model.calls[3:] == [call for call in model.calls[:3] if "q0" in call]


@pytest.mark.parametrize(("returned", "said"), [("AB", "a str"), (["A"], "a list of 1"), (None, "a NoneType")])
def test_a_batch_must_get_a_list_of_its_length(settings, returned, said):
    rows = apieval.evaluate_sync(settings.changed(batch_size=2, limit=2), model=lambda _: returned).run.rows
    assert [row["error"] for row in rows] == [f"lambda returned {said}, and must return a list of 2"] * 2


def test_a_judge_under_a_cap_holds_up_no_batch(fake, questions):
    fake.model = lambda seen: '{"verdict": "yes", "score": 5}'
    judge = f'provider = "openai"\nbase_url = "{fake.base_url("openai")}"\nprice = "{PRICE_IN},{PRICE_OUT}"'
    Path("apieval.toml").write_text(f"[models.marker]\n{judge}\n")
    asked = [apieval.Question(video=questions.parent / "0.mp4", question=f"{n}?", answer="a cat") for n in range(5)]
    settings = apieval.Settings(frames=1, batch_size=2, judge="marker", revision="1", out="run")
    model = Batched(lambda request: "a kitten")
    assert apieval.evaluate_sync(settings.changed(max_cost=0), questions=asked, model=model).stopped.cause == "cap"
    result = apieval.evaluate_sync(settings.changed(max_cost=5), questions=asked, model=model)
    assert (result.score.micro, sum(map(len, model.calls)), len(fake.served)) == (100, 5, 5)


def test_batch_size_is_refused_for_a_provider(fake, settings):
    with pytest.raises(apieval.ApievalError, match="`batch_size` is for a model that is a Python function"):
        apieval.evaluate_sync(settings.changed(provider="openai", base_url=fake.base_url("openai"), batch_size=2))


def test_a_flat_score_has_only_finite_numbers(settings):
    flat = apieval.evaluate_sync(settings.changed(repeats=2), model=lambda request: "A").score.flat("eval/")
    assert all(type(number) is float for number in json.loads(json.dumps(flat, allow_nan=False)).values())
    names = ("headline", "tasks/one", "metrics/majority", "counts/correct", "deviation", "finished")
    assert [flat[f"eval/{name}"] for name in names] == [25, 50, 25, 6, 0, 1]
