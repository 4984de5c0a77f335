"""Kills, interrupts, torn files and full disks lose nothing that was written."""

import json
import os
import random
import shutil
import signal
import time
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apieval.storage.jsonlog import JsonLog
from tests import clips
from tests.conftest import PRICE, wait_until
from tests.fake.core import Said, error
from tests.seeds import long


@pytest.mark.parametrize(("kills", "count"), [(6, 48), long(20, 120)])
def test_kills_repeat_only_what_was_in_flight(run, spawn, aimed, fake, kills, count):
    questions = clips.write_questions(Path("q"), count, clips=12)
    dice, ledger = random.Random(0), Path("killed/ledger.jsonl")
    fake.latency = lambda seen: dice.uniform(0.01, 0.06)
    flags = [*PRICE, "--concurrency", 2, "--repeats", 2, "--out", "killed"]
    for _ in range(kills):
        before, written = len(fake.arrived), ledger.read_bytes() if ledger.exists() else b""
        process = spawn("run", *aimed("anthropic", questions), *flags)
        if dice.random() < 0.8:
            wait_until(lambda before=before: len(fake.arrived) > before)
        time.sleep(dice.uniform(0, 0.15))
        process.kill()
        assert process.wait() == -signal.SIGKILL
        assert not written or ledger.read_bytes().startswith(written.rpartition(b"\n")[0])
    result = run(*flags, provider="anthropic", benchmark=questions)
    assert (result.json["macro"], result.json["complete"], len(result.rows)) == (66.67, True, 2 * count)
    spend = clips.read_lines(result.folder / "spend.jsonl")
    in_flight_at_a_kill = sum(count == 1 for count in Counter(line["id"] for line in spend).values())
    assert 0 < len(fake.served) - 2 * count <= in_flight_at_a_kill <= kills * 2
    assert fake.bill <= result.json["cost_usd"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_first_signal_keeps_the_replies_in_flight(spawn, aimed, fake, number):
    fake.latency = lambda seen: 0.7
    process = spawn("run", *aimed("anthropic"), "--concurrency", 3, "--yes", "--out", "run")
    wait_until(lambda: len(fake.arrived) == 3)
    os.killpg(process.pid, number)
    said = process.communicate()[1]
    assert (process.returncode, len(fake.arrived), len(clips.read_lines(Path("run/ledger.jsonl")))) == (130, 3, 3)
    assert "apieval run --provider anthropic" in said
    assert "Traceback" not in said


def test_the_second_signal_leaves_at_once_and_a_second_writer_is_refused(run, spawn, aimed, fake):
    fake.latency = lambda seen: 3
    process = spawn("run", *aimed("anthropic"), *PRICE, "--concurrency", 2, "--yes", "--out", "run")
    wait_until(lambda: len(fake.arrived) == 2)
    assert "Another apieval is writing" in run("--out", "run", provider="anthropic", expect=2).err
    process.send_signal(signal.SIGINT)
    wait_until(lambda: "Interrupt again" in process.stderr.readline())
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert not Path("run/ledger.jsonl").read_text()
    assert [line["event"] for line in clips.read_lines(Path("run/spend.jsonl"))] == ["reserve"] * 2


def test_a_full_disk_stops_the_run_and_loses_nothing(run, spawn, aimed, fake, many_questions):
    small_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000));"
    process = spawn("run", *aimed("anthropic", many_questions), "--out", "run", prelude=small_disk)
    said = process.communicate()[1]
    assert (process.returncode, "Make room" in said, "Traceback" in said) == (3, True, False)
    assert len(fake.served) < 120
    assert run("--out", "run", provider="anthropic", benchmark=many_questions).json["macro"] == 66.67
    assert len(fake.served) == 120


def test_a_torn_ledger_and_damaged_cache_entries(run, fake, tmp_path):
    first = run()
    ledger = first.folder / "ledger.jsonl"
    ledger.write_bytes(ledger.read_bytes()[:-40])
    assert (len(run().rows), len(fake.served)) == (12, 12)
    entries = sorted((tmp_path / "cache/responses").rglob("*.json"))
    entries[0].write_bytes(b"")
    entries[1].write_bytes(entries[1].read_bytes()[:100])
    entries[2].write_bytes(entries[2].read_bytes().replace(b'"text":"', b'"text":"Answer: D '))
    assert run("--out", "other").json["tasks"] == first.json["tasks"]
    assert len(fake.served) == 15


@given(st.lists(st.tuples(st.lists(st.text(), max_size=3), st.integers(0, 30)), max_size=6))
def test_a_log_cut_anywhere_keeps_every_whole_line(tmp_path_factory, lives):
    path, kept = tmp_path_factory.mktemp("log") / "log.jsonl", []
    for texts, torn in lives:
        log = JsonLog(path)
        assert log.read_new() == kept
        log.append(*({"text": text} for text in texts))
        kept += [{"text": text} for text in texts]
        dying = json.dumps({"text": "last words"}).encode()
        with path.open("ab") as file:
            file.write(dying[:torn])
        kept += [{"text": "last words"}] * (torn >= len(dying))
    assert JsonLog(path).read_new() == kept


def test_two_runs_share_a_cache_at_once(spawn, aimed, run, fake, many_questions):
    fake.latency = lambda seen: 0.02
    both = [spawn("run", *aimed("anthropic", many_questions), "--out", n, "--seed", n) for n in (1, 2)]
    assert [process.wait() for process in both] == [0, 0]
    served = len(fake.served)
    assert run(provider="anthropic", benchmark=many_questions).json["macro"] == 66.67
    assert len(fake.served) == served


def test_the_cache_shows_its_size_and_is_pruned(run, cli, fake, tmp_path):
    run("--cache-dir", "own")
    (tmp_path / "own/responses/notes.txt").write_text("mine")

    def sizes(*flags):
        return {
            part: size["files"]
            for part, size in cli("cache", "--cache-dir", "own", "--json", *flags).json["parts"].items()
        }

    assert sizes() == {"responses": 12, "frames": 12, "videos": 24, "summaries": 0}
    assert sizes("prune") == {"responses": 12, "frames": 0, "videos": 0, "summaries": 0}
    assert sizes("prune", "--responses", "--older-than", 1)["responses"] == 12
    assert sizes("prune", "--responses")["responses"] == 0
    assert (tmp_path / "own/responses/notes.txt").exists()


def test_an_answer_counts_even_if_its_key_was_outdated_at_the_start(run, fake, cli):
    fake.model = lambda seen: Said("A", 1, 150)
    run("--limit", 1, "--max-output-tokens", 100, "--out", "run")
    redo = ["--limit", 2, "--max-output-tokens", 200, "--out", "run"]
    fake.fault = lambda seen: error(400) if seen.limit == 200 else None
    run(*redo, expect=3)
    fake.fault = lambda seen: None
    shutil.rmtree("cache/responses")
    assert run(*redo).json["counts"] == cli("score", "run", "--json", expect=None).json["counts"]
