"""A large set of new videos is hashed while it is asked, with the same keys and the same care."""

import shutil
from pathlib import Path

import pytest

from apieval.media.store import index
from apieval.run.plan import preflight
from tests import clips


@pytest.fixture
def large(monkeypatch, tmp_path):
    """Any new video counts as a large set. The result lists the files that have been hashed."""
    hashed, hash_of = [], index.hash_of
    monkeypatch.setattr(preflight, "READ_AT_ONCE_BYTES", 0)
    monkeypatch.setattr(index, "hash_of", lambda path: hashed.append(path.name) or hash_of(path))
    return hashed


@pytest.fixture
def new(questions):
    return shutil.copytree(questions.parent, Path("new")) / questions.name


def test_the_estimate_hashes_nothing_and_says_so(run, large, new):
    estimate = run("--dry-run", benchmark=new)
    assert (estimate.json["unhashed"], estimate.json["frames"], large) == (12, 48, [])
    assert "not counted yet" in estimate.err


def test_asking_starts_before_all_is_hashed(run, fake, large, new, monkeypatch):
    monkeypatch.setattr("apieval.run.ask.runner.LEAST_AHEAD", 1)
    hashed_by_then = []
    fake.fault = lambda seen: hashed_by_then.append(len(large))
    done = run("--concurrency", 1, benchmark=new)
    assert hashed_by_then[0] <= 2 and len(large) == 12 and done.json["macro"] == 66.67
    assert run("--dry-run", benchmark=new).json["done"] == 12
    assert "unread" not in (done.folder / "ledger.jsonl").read_text() + (done.folder / "run.json").read_text()


@pytest.mark.parametrize("provider", ["openai", "gemini", "local"])
def test_cached_answers_are_found_all_the_same(run, fake, new, provider, request):
    flags = ["--revision", "one"] if provider == "local" else []
    first = run(*flags, provider=provider)
    request.getfixturevalue("large")
    second = run(*flags, benchmark=new, provider=provider)
    assert len(fake.arrived) == 12 and "12 to ask" in second.err
    assert {row["key"] for row in first.rows} == {row["key"] for row in second.rows}


def test_a_missing_file_or_bad_header_is_refused_before_any_request(run, fake, large, new):
    Path("new/1.mp4").unlink()
    Path("new/2.mp4").write_bytes(b"<html>Not found</html>")
    Path("new/3.mp4").write_bytes(Path("new/3.mp4").read_bytes()[:1000])
    said = run(benchmark=new, expect=2).err
    assert all(f"{number}.mp4" in said for number in (1, 2, 3)) and not fake.arrived


def test_damage_that_a_header_hides_fails_its_question_and_is_never_scored(run, fake, large):
    whole = clips.make(Path("whole.mkv"), seconds=20).read_bytes()
    Path("cut.mkv").write_bytes(whole[: len(whole) // 2])
    row = {"question": "?", "candidates": ["a", "b"], "answer": "a"}
    table = clips.write_lines(Path("q.jsonl"), [row | {"video": name} for name in ("whole.mkv", "cut.mkv")])
    first = run("--frames", 2, benchmark=table, expect=3)
    assert (first.json["counts"]["failed"], len(fake.arrived)) == (1, 1) and "cut off" in first.err
    assert "cut off" in run("--frames", 2, benchmark=table, expect=2).err
    assert run("--frames", 2, "--skip-missing", benchmark=table).json["counts"]["answered"] == len(fake.arrived) == 1
