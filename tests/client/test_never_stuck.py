"""Whatever state a batch job, a lock, the disk or the memory is in, some command goes on."""

import errno
import fcntl
import re
import shlex
from pathlib import Path

import pytest
from starlette.responses import Response

from apieval.client import client
from apieval.client.batch import queue as batch
from apieval.client.pace import pacing
from apieval.errors import MediaError
from apieval.media.store.preparer import Prepared, Preparer
from apieval.storage.cache import ResponseCache
from apieval_providers.hosted import gemini
from tests.client.test_batch import BATCH, PROVIDERS, left_out
from tests.conftest import PRICE
from tests.fake.core import error


@pytest.mark.parametrize(
    ("provider", "what"), [*((p, "job") for p in PROVIDERS), ("openai", "file"), ("gemini", "file")]
)
def test_a_vanished_job_is_counted_as_unknown_and_asked_again(run, cli, spawn, aimed, fake, provider, what):
    job = left_out(spawn, aimed, fake, provider)
    job.polls_left = fake.polls_to_finish = 1
    job.deleted = what == "job"
    if what == "job":
        assert "gone from the provider" in cli("status", "run").out
        assert "no batch job" in cli("cancel", "run").out
    else:
        fake.batch_hook = lambda step: error(404) if step == "results" and len(fake.jobs) == 1 else None
    reserved = cli("status", "run", "--json", "--offline").json["reserved_usd"]
    result = run(*BATCH, provider=provider)
    assert ("no longer has the results" in result.err, result.json["macro"]) == (True, 66.67)
    assert result.json["unknown_usd"] == pytest.approx(reserved)


def test_results_that_can_never_be_read_have_a_way_out(run, cli, fake):
    fake.batch_hook = lambda step: Response("{cut") if step == "results" and len(fake.jobs) == 1 else None
    said = run(*BATCH, "--attempts", 2, expect=3).err
    cli(*shlex.split(re.search(r"give them up: apieval (.*)", said)[1]))
    result = run(*BATCH)
    assert (result.json["macro"], result.json["unknown_usd"] > 0, len(fake.jobs)) == (66.67, True, 2)


def test_broken_videos_do_not_hold_back_a_batch(run, fake, monkeypatch):
    prepared = Preparer.prepared

    def breaking(self, shown, *more):
        if int(shown[0].path.stem) < 6:
            raise MediaError("it cannot be decoded")
        return prepared(self, shown, *more)

    monkeypatch.setattr(Preparer, "prepared", breaking)
    result = run(*BATCH, expect=3).json
    assert (result["counts"]["answered"], result["counts"]["failed"], result["stopped"]) == (6, 6, None)


def test_a_full_cache_keeps_a_paid_job_open(run, fake, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as disk:
        disk.setattr(ResponseCache, "put", full)
        assert run(*BATCH, "--strategy", "describe-first", expect=3).json["stopped"]["cause"] == "disk"
    result = run(*BATCH, "--strategy", "describe-first")
    assert (len(fake.served), fake.files, result.json["cost_usd"]) == (24, {}, pytest.approx(fake.bill))


def test_precision_settles_and_cleans_up_the_job_that_reached_it(run, cli, fake, many_questions, monkeypatch):
    monkeypatch.setattr(batch, "SMALL_JOB_SIZE", 80)
    fake.batch_fate = lambda seen: "error" if seen is list(next(iter(fake.jobs.values())).items.values())[-1] else "ok"
    result = run(*BATCH, "--precision", 25, benchmark=many_questions).json
    assert (result["stopped"]["cause"], result["cost_usd"], fake.files) == ("precision", pytest.approx(fake.bill), {})
    assert cli("status", "run", "--json").json["reserved_usd"] == 0


def test_waiting_for_our_own_ceiling_is_no_stall(run, fake, monkeypatch):
    monkeypatch.setattr("pyrate_limiter.Duration", type("Duration", (), {"MINUTE": 700}))
    result = run("--rpm", 1, "--stall-timeout", 0.4, "--limit", 2, provider="anthropic").json
    assert (result["stopped"], fake.arrived[1].at - fake.arrived[0].at > 0.5) == (None, True)
    monkeypatch.setattr(pacing, "_EXCUSED_FAILURES", 1)
    fake.fault = lambda seen: "429"
    assert run("--rpm", 1, "--stall-timeout", 0.4, provider="anthropic", expect=3).json["stopped"]["cause"] == "stalled"


def test_an_uploaded_video_holds_no_memory_while_the_model_thinks(run, fake, monkeypatch):
    monkeypatch.setattr(gemini, "INLINE_BYTES", 10)
    monkeypatch.setattr(client, "MEDIA_BYTES_IN_FLIGHT", 10)
    fake.latency = lambda seen: 0.5
    run("--limit", 2, "--yes", provider="gemini")
    assert fake.most_in_flight == 2


@pytest.mark.parametrize("tier", ["standard", "batch"])
def test_too_little_memory_fails_the_question_in_words(run, monkeypatch, tier):
    def no_memory(*_, **__):
        raise MemoryError

    monkeypatch.setattr(Prepared, "load", no_memory)
    result = run("--limit", 1, "--tier", tier, expect=3)
    assert re.search("--max-pixels.*--concurrency", result.rows[0]["error"])


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS])
def test_storage_without_locks_runs_and_names_a_stale_marker(run, fake, monkeypatch, code):
    def no_locks(*_):
        raise OSError(code, "No locks available")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    monkeypatch.setattr(fcntl, "lockf", no_locks)
    flags = [*PRICE, "--out", "run", "--max-cost", 1, "--budget", "all.jsonl"]
    run(*flags, "--limit", 2, provider="anthropic")
    marker = Path("run/.lock.apieval-marker")
    marker.write_text("4242\nanother-node\n")
    assert f"delete {marker}" in run(*flags, provider="anthropic", expect=2).err
    marker.unlink()
    assert run(*flags, provider="anthropic").json["macro"] == 66.67
