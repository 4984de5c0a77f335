"""A run that fetches its videos as it asks, and runs that need none."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from apieval.cli.display import Display
from tests import clips
from tests.benchmarks.remote import in_zips, on_disk, publish
from tests.conftest import PRICE, wait_until
from tests.fake.core import Said
from tests.fake.hub import zipped

FETCH = ["--fetch", "--frames", 2]


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("remote")
    return {f"videos/{n}.mp4": clips.make(folder / f"{n}.mp4", n, seconds=1).read_bytes() for n in range(30)}


@pytest.fixture
def bench(hub, videos):
    publish(hub, videos, in_zips(videos, 5))
    return "bench.toml"


def test_the_first_request_does_not_wait_for_the_second_video(run, fetch, fake, hub, videos):
    publish(hub, videos, videos)
    hub.is_held = lambda name, _: any(sent in videos for sent in hub.downloads) and not fake.served
    done = run(*FETCH, "--limit", 6, benchmark="bench.toml")
    assert done.err.index("Terms") < done.err.index("to download") and "the estimate assumes" in done.err
    assert len(on_disk()) == 6
    shutil.rmtree("data")
    fetch("bench.toml")
    full = run("--frames", 2, "--limit", 6, "--out", "full", benchmark="bench.toml")
    assert full.json["micro"] == done.json["micro"] and len(fake.served) == 6


def test_ten_times_the_disk_through_a_kill(run, spawn, aimed, fake, hub, bench, videos):
    limit, peaks = sum(map(len, videos.values())) / 10, []

    def look(*_):
        with suppress(FileNotFoundError):
            files = [*Path("data").glob("videos/*"), *Path("data").glob(".cache/apieval/partial/*")]
            peaks.append(sum({state.st_ino: state.st_size for state in map(Path.stat, files)}.values()))

    hub.is_held, fake.latency = look, lambda _: 0.02
    Path("data/videos").mkdir(parents=True)
    Path("data/videos/7.mp4").write_bytes(mine := videos["videos/7.mp4"])
    flags = [*FETCH, "--max-disk", limit / 1e9, "--out", "run"]
    command = spawn("run", *aimed("openai", bench), *flags)
    wait_until(lambda: len(fake.served) >= 10)
    command.kill()
    command.wait()
    done = run(*flags, benchmark=bench)
    assert done.json["complete"] and done.json["counts"]["answered"] == 30 and len(fake.served) <= 33
    assert limit / 2 < max(peaks) - len(mine) <= limit and on_disk()["videos/7.mp4"] == mine
    hub.requests.clear()
    served = len(fake.served)
    Path(os.environ["APIEVAL_CACHE_DIR"], "videos").unlink()
    assert run(*flags, benchmark=bench).json["micro"] == done.json["micro"]
    assert run(*flags[:-1], "other", benchmark=bench).json["micro"] == done.json["micro"]
    assert (hub.requests, len(fake.served)) == ([], served)


def test_a_run_that_stops_early_fetches_no_further(run, bench):
    done = run(*FETCH, "--precision", 45, "--concurrency", 2, benchmark=bench)
    assert len(on_disk()) <= len(done.rows) + 3 < 30


def test_the_cap_holds_and_a_resume_goes_on(run, cli, fake, bench):
    fake.model = lambda _: Said("A", output_tokens=50)
    done = run(
        *FETCH, "--limit", 8, "--max-cost", 0.001, "--max-output-tokens", 50, *PRICE, benchmark=bench, expect=None
    )
    assert done.json["stopped"]["cause"] == "cap" and fake.bill <= 0.001
    assert cli("run", "--out", done.folder, "--max-cost", 1, "--json").json["counts"]["answered"] == 8


def test_a_hub_that_fails_stops_the_run_and_fails_no_question(run, fake, hub, videos):
    publish(hub, videos, videos)
    hub.is_held = lambda *_: fake.served and hub.withheld.update(videos)
    done = run(*FETCH, "--limit", 12, benchmark="bench.toml", expect=None)
    assert done.status and done.json["stopped"]["cause"] == "download" and not done.json["counts"]["failed"]
    hub.is_held, hub.withheld = lambda *_: False, set()
    assert run(*FETCH, "--limit", 12, benchmark="bench.toml").json["counts"]["answered"] == len(fake.served) == 12


def test_answered_videos_that_were_deleted_are_not_fetched(run, fetch, hub, bench):
    fetch(bench, "--limit", 3)
    run("--frames", 2, "--limit", 3, "--out", "run", benchmark=bench)
    for folder in ("data/videos", "data/.cache/apieval/files"):
        shutil.rmtree(folder)
    assert run(*FETCH, "--limit", 4, "--out", "run", benchmark=bench).json["counts"]["answered"] == 4
    assert len(on_disk()) == 1
    assert run(*FETCH, "--limit", 4, "--repeats", 2, "--out", "run", benchmark=bench).json["counts"]["answered"] == 8


def test_subtitles_and_batch_jobs_are_fetched_first(run, fake, hub, videos):
    files = {"v.zip": zipped(videos), "videos/a.srt": b"1\n00:00:00,000 --> 00:00:02,000\nHello\n"}
    publish(hub, videos, files, subtitles="a.srt")
    flags = [*FETCH, "--limit", 2, "--subtitles", "--tier", "batch"]
    assert "Leave out --max-disk" in run(*flags, "--max-disk", 1, benchmark="bench.toml", expect=2).err
    assert [row["media"]["subtitles"] for row in run(*flags, benchmark="bench.toml").rows] == ["Hello"] * 2


def test_a_limit_that_cannot_hold_is_refused(run, fake, hub, bench):
    assert "Raise --max-disk" in run(*FETCH, "--max-disk", 1e-7, benchmark=bench, expect=2).err
    shutil.rmtree("data")
    hub.serves_ranges = False
    assert "can only be fetched whole" in run(*FETCH, "--max-disk", 1, benchmark=bench, expect=2).err
    assert not fake.paths and not on_disk()


def test_missing_data_is_sized_and_offered(run, fetch, hub, bench, monkeypatch):
    said = run("--limit", 20, benchmark="videomme", expect=2).err
    assert said.index("Terms") < said.index("2.2 GB") < said.index("Add --fetch") and not hub.requests
    fetch(bench, "--annotations-only")
    assert "about 0.2 GB. Add --fetch" in run("--limit", 3, benchmark=bench, expect=2).err
    monkeypatch.setattr(Display, "agrees_to_fetch", lambda _, offer: "0.2 GB" in offer)
    assert run("--limit", 3, "--frames", 2, benchmark=bench).json["counts"]["answered"] == 3


def test_an_estimate_needs_no_video(run, fetch, hub, bench):
    planned = run("--fetch", "--dry-run", benchmark=bench)
    assert "1280×720 pixels and 60 s" in planned.err and not on_disk()
    assert (planned.json["requests"], planned.json["frames"]) == (30, 30 * 120)
    fetch(bench, "--limit", 1)
    planned = run("--dry-run", benchmark=bench)
    assert "29 videos" in planned.err and "64×48 pixels and 1 s" in planned.err and planned.json["frames"] == 60


@pytest.mark.parametrize("flags", [[], ["--fetch"]])
def test_a_blind_run_needs_no_video_and_is_paid_for_once(run, cli, fetch, fake, bench, flags):
    fetch(bench, "--annotations-only")
    done = run("--probe", "text-only", "--limit", 3, *flags, benchmark=bench)
    assert done.json["counts"]["answered"] == 3 and not on_disk()
    assert not cli("show", done.folder, done.rows[0]["id"], "--save", "saved").err
    fetch(bench, "--limit", 3)
    run("--probe", "text-only", "--limit", 3, *flags, benchmark=bench)
    assert len(fake.served) == 3


def test_a_sound_file_is_fetched_with_its_video(run, fake, hub, videos):
    sounds = {f"videos/{n}.mp4.wav": clips.make_sound(Path("tone.wav"), n, 1).read_bytes() for n in range(30)}
    publish(hub, videos, in_zips(videos | sounds, 5))
    Path("bench.toml").write_text('sound_name = "{video}.wav"\n' + Path("bench.toml").read_text())
    for out in ("first", "first", "second"):
        run(*FETCH, "--audio", "--limit", 3, "--out", out, benchmark="bench.toml")
    assert [seen.heard.codes[0].clip == seen.codes[0].clip for seen in fake.served] == [True] * 3
    assert len(on_disk()) == 6
