"""Sound and pictures beside the video, and cuts that leak nothing, from the table to the server."""

import io
import json
import shutil
import wave
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from PIL import Image

import apieval
from apieval.media.decode import sound
from apieval.media.decode.inspection import inspect
from apieval.media.plan.clip import Clip
from apieval.media.plan.layout import choose
from apieval_providers import registry
from apieval_providers.contract import ModelOptions, Unsupported
from apieval_providers.in_process import Plugin
from tests import clips
from tests.conftest import PRICE
from tests.fake.core import KEY, error

ROW = {"video": "a.mp4", "question": "Which?", "candidates": ["x", "y"], "answer": "x"}
CUT = {"start": 1, "end": 3}
CUT_HEARD = [(7, 1), (7, 1.5), (7, 2), (7, 2.5)]
GATEWAY = ["--model", "google/gemini-3.5-flash-lite"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    clips.make(folder / "a.mp4", 7, seconds=5, sound="tone")
    clips.make(folder / "b.mp4", 8, seconds=2, sound="tone")
    clips.make(folder / "mute.mp4", 9)
    clips.draw(50, 0, (96, 64)).save(folder / "p.png")
    clips.draw(51, 0, (96, 64)).save(folder / "q.jpg")
    return folder


@pytest.fixture
def table(files, fake):
    fake.model = lambda seen: "A"
    shutil.copytree(files, "d")

    def write(*rows, toml=""):
        path = clips.write_lines(Path("d/q.jsonl"), [ROW | {"id": f"q{n}"} | row for n, row in enumerate(rows)])
        Path("d/av.toml").write_text(f'annotations = "q.jsonl"\n{toml}')
        return Path("d/av.toml") if toml else path

    return write


def times(seen):
    return [code.time for code in seen.codes]


def images(seen):
    return [clips.read(image).clip for image in seen.images]


@pytest.mark.parametrize(
    ("provider", "server", "flags"),
    [
        ("gemini", "", ["--media", "frames"]),
        ("gemini", "", ["--frames", 4]),
        ("openai", "", []),
        ("openai", "", ["--tier", "batch"]),
        ("openrouter", "openrouter", []),
        ("chat", "gateway", GATEWAY),
        ("local", "vllm", ["--media", "video"]),
        ("local", "sglang", []),
    ],
)
def test_the_interval_s_sound_and_the_pictures_arrive(run, fake, table, monkeypatch, provider, server, flags):
    fake.server = server
    monkeypatch.setenv("CHAT_API_KEY", KEY)
    done = run("--audio", *PRICE, *flags, provider=provider, benchmark=table(CUT | {"images": ["p.png", "q.jpg"]}))
    (seen,) = fake.served
    assert (seen.heard.codes, seen.heard.seconds) == (CUT_HEARD, 2)
    assert (images(seen), times(seen)) == ([50, 51], [1.2, 1.7, 2.2, 2.7])
    assert done.rows[0]["media"]["sound"]["seconds"] == 2
    assert done.json["cost_usd"] == pytest.approx(fake.bill)


def test_native_video_holds_nothing_from_after_its_end(run, fake, table, monkeypatch):
    monkeypatch.setattr("apieval_providers.hosted.gemini.INLINE_BYTES", 1000)
    benchmark = table({"end": 2.15, "images": "p.png"}, {"end": 2})
    done = run("--audio", provider="gemini", benchmark=benchmark)
    ends = {}
    for upload in fake.deleted:
        last = max(clips.read(frame.to_image()).time for frame in clips.watch(upload["data"]).pictures)
        ends[last] = clips.listen(upload["data"]).codes[-1]
    # The first is re-encoded, and keeps only the frames that are on show at the sampled times.
    assert ends == {2.0: (7, 1.5), 1.9: (7, 1.5)}
    assert sorted(map(images, fake.served)) == [[], [50]]
    marks = {row["id"]: row["segments"][0].get("corrections") for row in done.rows}
    assert marks == {"q0": ["exact-end"], "q1": None}


@pytest.mark.parametrize("flags", [[], ["--probe", "text-only"]])
def test_a_subtitle_that_runs_past_the_end_is_left_out(run, fake, table, flags):
    benchmark = table({"end": 3, "subtitles": "a.srt"}, {"end": 2, "subtitles": "a.srt"}, {"subtitles": "a.srt"})
    cues = ["00:00:00,000 --> 00:00:02,000\nBefore", "00:00:02,000 --> 00:00:09,000\nSpoiler"]
    Path("d/a.srt").write_text("\n\n".join(f"{number}\n{cue}" for number, cue in enumerate(cues, 1)))
    rows = sorted(run("--subtitles", *flags, benchmark=benchmark).rows, key=lambda row: row["id"])
    assert [row["media"]["subtitles"] for row in rows] == ["Before", "Before", "Before\nSpoiler"]
    assert [row["segments"][0].get("corrections") for row in rows] == [["cue-end"], None, None]
    assert sum("Spoiler" in seen.text for seen in fake.served) == 1


@pytest.mark.parametrize("count", [1, 2, 3, 7, 26, 27])
def test_the_last_spacing_ends_at_the_last_moment(count):
    chosen = choose([index / 10 for index in range(50)], 0, 2.65, count, "last")
    assert (len(set(chosen)), chosen[-1]) == (count, 26)


def test_gemini_is_shown_the_last_moment_too(run, fake, table):
    run(provider="gemini", benchmark=table({"end": 2.65}, toml='defaults = { spacing = "last" }'))
    assert times(fake.served[0])[-1] == 2.6


@pytest.mark.parametrize("probe", ["reverse", "shuffle", "single-frame", "text-only"])
def test_under_a_probe_sound_moves_with_its_frame_and_pictures_stay(run, fake, table, probe):
    run("--audio", "--probe", probe, benchmark=table(CUT | {"images": "p.png"}))
    (seen,) = fake.served
    heard = [code.time for code in seen.heard.codes] if seen.heard else []
    assert heard == pytest.approx([time - 0.2 for time in times(seen)])
    assert (seen.heard is None, images(seen)) == (probe == "text-only", [50])


def test_joined_clips_have_their_sounds_in_turn_and_a_silent_one_is_named(run, fake, table):
    done = run("--audio", benchmark=table({"video": ["b.mp4", "mute.mp4", "a.mp4"]}, {"video": "mute.mp4"}))
    joined, mute = sorted(fake.served, key=lambda seen: seen.heard is None)
    assert [code and code.clip for code in joined.heard.codes] == [8] * 4 + [None] * 4 + [7] * 10
    assert mute.heard is None
    assert "Videos without sound (1):\n    mute.mp4" in done.err
    assert any("Some videos have no sound" in note for note in done.json["notes"])


def test_a_sound_file_stands_in_for_a_missing_track(run, cli, fake, table):
    benchmark = table({"video": "mute.mp4"}, toml='sound_name = "{id}.wav"\ndefaults = { audio = true }')
    assert "No selected video has any" in run(provider="gemini", benchmark=benchmark, expect=2).err
    for clip in (20, 21):
        clips.make_sound(Path("d/q0.wav"), clip)
        done = run(provider="gemini", benchmark=benchmark)
    assert [seen.heard.codes[0].clip for seen in fake.served] == [20, 21]
    cli("show", done.folder, "q0", "--save", "saved")
    assert clips.listen(Path("saved/sound.wav").read_bytes()).codes[0].clip == 21


@pytest.mark.parametrize("form", ["wav", "mp3"])
@pytest.mark.parametrize("name", ["a.mkv", "a.ts"])
def test_sound_is_cut_by_the_clock_of_the_frames(name, form):
    path = clips.make(Path(name), 7, seconds=6, sound="tone")
    info = inspect(path)
    # Such a file's first frame is not at 0.
    start = info.seconds - 2
    sound.write(file := io.BytesIO(), sound.in_parts(sound.samples_of(Clip(path, "", info, start, start + 1)), 3), form)
    assert clips.listen(file.getvalue()).codes == [(7, 4), (7, 4.5)]


def test_long_sound_goes_as_mp3_or_is_refused_beforehand(run, fake, table, monkeypatch):
    monkeypatch.setattr("apieval_providers.hosted.gemini.HOSTED_WAV_S", 1)
    monkeypatch.setattr("apieval_providers.hosted.gemini.INLINE_SOUND_S", 3)
    flags = ["--audio", "--media", "frames"]
    assert "q1 has 5 s of sound" in run(*flags, provider="gemini", benchmark=table(CUT, {}), expect=2).err
    done = run(*flags, provider="gemini", benchmark=table(CUT))
    assert (done.rows[0]["media"]["sound"]["format"], [seen.heard.codes for seen in fake.served]) == (
        "mp3",
        [CUT_HEARD],
    )


@pytest.mark.parametrize(
    ("provider", "options"),
    [
        ("anthropic", {}),
        ("openai", {"model": "gpt-4o"}),
        ("openrouter", {"model": "anthropic/claude-haiku-5-5"}),
        ("local", {"model": "m", "server": "ollama"}),
        ("local", {"model": "m", "server": "llama.cpp", "report": {"hearing": False}}),
    ],
)
def test_a_model_that_takes_no_sound_is_refused(provider, options):
    with pytest.raises(Unsupported, match=r"takes no sound.*--no-audio"):
        registry.find(provider)(ModelOptions(audio=True, **options))


def test_a_plug_in_gets_only_what_it_says_that_it_takes():
    class Deaf(apieval.Provider):
        async def ask(self, request): ...

    class Entry:
        dist, value = None, "lab"

        def load(self):
            return Deaf

    plug_in = type("Lab", (Plugin,), {"name": "lab", "_entries": [Entry()]})
    with pytest.raises(Unsupported, match='add "audio" to its `takes`'):
        plug_in(ModelOptions(audio=True))
    with pytest.raises(Unsupported, match='add "images" to its `takes`'):
        plug_in(ModelOptions()).picture_tokens([(64, 64)])
    Deaf.takes = ("audio", "images")
    assert plug_in(ModelOptions(audio=True)).picture_tokens([(64, 64)]).most > 0


def test_an_audio_visual_benchmark_has_sound_unless_its_result_says_otherwise(run, cli, fake, table):
    benchmark = table({}, toml="defaults = { audio = true }")
    assert "--no-audio" in run(provider="anthropic", benchmark=benchmark, expect=2).err
    assert not fake.arrived
    deaf = run("--no-audio", provider="anthropic", benchmark=benchmark)
    assert "no-audio" in deaf.folder.name
    assert "no sound" in cli("table", deaf.folder).out
    assert "without sound" in cli("score", deaf.folder).out
    # The folder keeps the flag.
    cli("run", "--out", deaf.folder, "--base-url", fake.base_url("anthropic"))
    run(benchmark=benchmark)
    assert [bool(seen.heard) for seen in fake.served] == [False, True]
    head, claude, *_ = cli("table", "runs", "--format", "csv").out.splitlines()
    assert head.startswith("name,av (no sound),av (with sound),")
    assert claude.startswith("claude-haiku-5-5,100.00,,")


@pytest.mark.parametrize(("provider", "server", "flags"), [("local", "vllm", []), ("chat", "gateway", GATEWAY)])
def test_a_server_that_drops_sound_gives_no_answer(run, cli, aimed, fake, table, monkeypatch, provider, server, flags):
    fake.server, fake.flags = server, {"keeps_sound_s": 0}
    monkeypatch.setenv("CHAT_API_KEY", KEY)
    flags = ["--audio", *flags, *(["--revision", "r"] if provider == "local" else [])]
    same = {"provider": provider, "benchmark": table(CUT)}
    assert "the server drops the sound" in run(*flags, **same, expect=2).err
    assert not fake.served
    checks = cli("doctor", *aimed(provider), *flags, "--frames", 1, "--json", expect=2).json["checks"]
    assert [check["check"] for check in checks if check["verdict"] == "problem"] == ["sound arrives"]
    assert any("drops the sound" in note for note in run(*flags, "--trust-server", **same).json["notes"])
    fake.flags = {}
    run(*flags, **same)
    assert fake.served[-1].heard.codes == CUT_HEARD


@pytest.mark.parametrize(
    ("flags", "drops", "named"),
    [
        (["--audio"], {"keeps_sound_s": 0}, "drops the sound"),
        (["--strategy", "look-closer"], {"drops_tools": True}, "drops `tools`"),
        (["--frames", 8, "--size", "224x224"], {"keeps_pictures": 5, "frame_tokens": 100}, "drops frames"),
    ],
)
def test_a_check_that_fails_is_made_again_and_never_skipped(run, fake, table, flags, drops, named):
    flags, same = [*flags, "--attempts", 1], {"provider": "local", "benchmark": table(CUT)}
    fake.flags, fake.check_fault = drops, lambda seen: error(503)
    # The second try at fewer frames looks like a question.
    fake.fault = lambda seen: "503" if len(seen.pictures) == 4 else None
    assert "checks the server failed" in run(*flags, **same, expect=3).err
    assert not fake.served
    fake.fault = lambda seen: None
    fake.check_fault = lambda seen: error(400, "The limit is too low") if seen.limit <= 16 else None
    assert named in run(*flags, **same, expect=2).err
    fake.flags, fake.check_fault = {}, lambda seen: error(400)
    assert run(*flags, **same).rows[0]["status"] == "answered"


def test_a_server_that_keeps_only_the_first_30_seconds_is_caught(run, fake, table):
    fake.flags = {"keeps_sound_s": 30}
    run("--audio", provider="local", benchmark=table({}))
    clips.make(Path("d/long.mp4"), seconds=40, rate=1, sound=True)
    assert (
        "all of it after 30 s" in run("--audio", provider="local", benchmark=table({"video": "long.mp4"}), expect=2).err
    )


@pytest.mark.parametrize(("provider", "server", "kept"), [("local", "vllm", 5), ("chat", "gateway", 0)])
def test_sound_does_not_hide_dropped_frames(run, fake, table, monkeypatch, provider, server, kept):
    fake.server, fake.flags = server, {"keeps_pictures": kept, "frame_tokens": 100}
    monkeypatch.setenv("CHAT_API_KEY", KEY)
    flags = ["--audio", "--size", "224x224", *(GATEWAY if provider == "chat" else [])]
    error = run(*flags, provider=provider, benchmark=table({}, CUT), expect=2).err
    assert ("drops frames" if kept else "does not see") in error


def test_the_cap_covers_sound_and_a_resume_buys_nothing_twice(run, fake, table):
    benchmark = table(*({"question": f"Which {n}?", "images": "p.png"} for n in range(6)))
    flags = ["--audio", "--frames", 1, "--media", "frames", "--resolution", "low", "--max-output-tokens", 16, *PRICE]
    same = {"provider": "gemini", "benchmark": benchmark}
    worst = [run(*flags[skip:], "--dry-run", **same).json["worst_usd"] for skip in (0, 1)]
    assert worst[0] - worst[1] >= 6 * 5 * 32 / 1e6
    run(*flags, "--max-cost", 0.003, "--out", "r", **same, expect=3)
    assert 0 < fake.bill <= 0.003
    run(*flags, "--max-cost", 1, "--out", "r", **same)
    assert len(fake.served) == 6


@pytest.mark.parametrize("price", [[], ["--price", "0.5,3"]])
def test_sound_is_billed_at_its_own_rate_where_a_response_does_not_count_it(run, table, price):
    flags = ["--model", "gemini-3-flash-preview", "--audio", "--media", "frames", *price]
    (row,) = run(*flags, provider="gemini", benchmark=table(CUT)).rows
    as_text = (0.5 * row["usage"]["input_tokens"] + 3 * row["usage"]["output_tokens"]) / 1e6
    assert row["cost_usd"] == pytest.approx(as_text + (1 - 0.5) * 2 * 32 / 1e6)


def test_pictures_take_no_frame_and_no_time_label_and_only_they_change_a_key(run, fake, table):
    flags = ["--frames", 2, "--timestamps"]
    run(*flags, benchmark=table({}))
    benchmark = table({}, {"images": "p.png"})
    run(*flags, benchmark=benchmark)
    assert [seen.texts[:-1] for seen in fake.served] == [["1.20 s", "3.70 s"], ["1.20 s", "3.70 s", "Image 1:"]]
    clips.draw(52, 0, (96, 64)).save("d/p.png")
    run(*flags, benchmark=benchmark)
    assert list(map(images, fake.served)) == [[], [50], [52]]


def test_pictures_come_as_bytes_in_a_parquet_file(run, fake, table):
    png, jpeg = Path("d/p.png").read_bytes(), Path("d/q.jpg").read_bytes()
    cells = {
        "plain": [png, None],
        "listed": [[jpeg, png], []],
        "struct": [{"bytes": png, "path": "x.png"}, {"bytes": None, "path": "q.jpg"}],
    }
    rows = [ROW | {name: column[n] for name, column in cells.items()} for n in (0, 1)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "d/q.parquet")
    for name, wanted in {"plain": [[], [50]], "listed": [[], [51, 50]], "struct": [[50], [51]]}.items():
        fake.served.clear()
        run("--column", f"images={name}", "--no-cache", "--out", name, benchmark="d/q.parquet")
        assert sorted(map(images, fake.served)) == wanted


def test_a_large_picture_is_shrunk_to_what_the_model_takes(run, fake, table):
    Image.new("RGBA", (3000, 900)).save("d/wide.png")
    flags = ["--model", "claude-haiku-4-5"]
    run(*flags, provider="anthropic", benchmark=table({"images": "wide.png"}))
    (image,) = fake.served[0].images
    assert (1500 < image.width <= 1568, image.getpixel((0, 0))) == (True, (255, 255, 255))
    assert (
        "over the 99 frames" in run(*flags, "--frames", 100, provider="anthropic", benchmark="d/q.jsonl", expect=2).err
    )


@pytest.mark.parametrize("flags", [[], ["--probe", "text-only"]])
def test_a_missing_or_broken_picture_is_named_before_anything_is_sent(run, fake, table, flags):
    Path("d/bad.png").write_text("no picture")
    benchmark = table({"images": "gone.png"}, {"images": "bad.png"}, {})
    error = run(*flags, benchmark=benchmark, expect=2).err
    assert "Missing pictures (1):\n    gone.png" in error
    assert "do not open (1):\n    bad.png" in error
    assert not fake.arrived
    assert [row["id"] for row in run(*flags, "--skip-missing", benchmark=benchmark).rows] == ["q2"]


def test_a_run_is_shown_resumed_and_replayed(run, cli, fake, table):
    benchmark = table(CUT | {"images": "p.png"})
    done = run("--audio", "--record", "tape", benchmark=benchmark)
    shown = cli("show", done.folder, "q0", "--save", "saved").out
    assert "2 s of sound" in shown and "1 picture" in shown
    assert json.loads(Path("saved/request.json").read_text()) == fake.served[0].body
    assert clips.listen(Path("saved/sound.wav").read_bytes()).codes == CUT_HEARD
    assert clips.read(Image.open("saved/image-1.jpeg")).clip == 50
    cli("verify", done.folder)
    for name in ("d/a.mp4", "d/p.png"):
        Path(name).unlink()
    run("--audio", "--no-cache", "--out", done.folder, benchmark=benchmark)
    replayed = cli("run", "--replay", "tape", "--benchmark", benchmark, "--out", "again", "--json")
    assert (replayed.json["micro"], len(fake.served)) == (100, 1)


def test_a_function_gets_the_sound_and_the_pictures(table):
    got = []

    def model(request):
        with wave.open(io.BytesIO(request.audio)) as file:
            got.append((file.getnchannels(), file.getframerate()))
        got.extend([clips.listen(request.audio).codes, [clips.read(one).clip for one in request.images]])
        got.append(len(request.frames))
        return "A"

    pictures = [Path("d/p.png"), Path("d/q.jpg").read_bytes()]
    question = apieval.Question(**ROW | CUT | {"video": "d/a.mp4"}, images=pictures)
    apieval.evaluate_sync(apieval.Settings(audio=True), questions=[question], model=model)
    assert got == [(1, 16_000), CUT_HEARD, [50, 51], 4]
    with pytest.raises(apieval.ApievalError, match=r"did not read `request\.audio`.*audio=False"):
        apieval.evaluate_sync(apieval.Settings(audio=True), questions=[question], model=lambda r: str(len(r.frames)))


def test_a_description_is_of_the_video_and_its_sound_alone(run, cli, fake, table):
    done = run("--audio", "--strategy", "describe-first", benchmark=table(CUT | {"images": "p.png"}))
    assert [(seen.heard.codes, images(seen)) for seen in fake.served] == [(CUT_HEARD, []), (CUT_HEARD, [50])]
    cli("show", done.folder, "q0", "--save", "saved")
    assert Path("saved/image-1.jpeg").exists()


@pytest.mark.long
def test_real_clips_give_sound_of_their_own_length(shared_data):
    paths = [path for path in sorted((shared_data / "clips").iterdir()) if path.suffix != ".md"]
    loud = [(path, info) for path in paths if (info := inspect(path)).has_sound]
    assert loud
    for path, info in loud:
        whole = np.frombuffer(sound.samples_of(Clip(path, "", info, 0, info.seconds)), "int16")
        start = round(0.6 * info.seconds, 2)
        part = np.frombuffer(sound.samples_of(Clip(path, "", info, start, info.seconds)), "int16")
        assert (len(whole), len(part)) == pytest.approx((info.seconds * 16_000, (info.seconds - start) * 16_000), abs=1)
        assert abs(part).mean() == pytest.approx(abs(whole[-len(part) :]).mean(), rel=0.1, abs=1), path.name
