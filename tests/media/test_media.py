"""What the model gets is what a player shows."""

import io
import itertools
from pathlib import Path
from zlib import crc32

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageChops, ImageStat

from apieval.client import uploads
from apieval.errors import MediaError
from apieval.files import digest
from apieval.media.decode import frames as decode
from apieval.media.decode import video
from apieval.media.decode.inspection import inspect
from apieval.media.decode.picture import Painter, to_jpeg
from apieval.media.plan.clip import Clip, VideoInfo
from apieval.media.plan.corrections import corrections
from apieval.media.plan.layout import MediaOptions, choose, fit, lay_out
from apieval.media.store import frames as store
from apieval_providers.hosted import gemini
from tests import clips
from tests.seeds import long

# Seconds, frames and the size on screen, from the clips' own notes.
REAL = {
    "kinetics_pool.mp4": (10.0, 300, (455, 256)),
    "ucf101_makeup.avi": (6.56, 164, (320, 240)),
    "phone_rotated.mov": (0.1, 3, (320, 568)),
    "browser_no_duration.webm": (4.94, 74, (1280, 720)),
    "big_buck_bunny_30s.webm": (30.0, 720, (1280, 720)),
    "cartoon.gif": (3.0, 30, (314, 273)),
}
ENCODINGS = {
    "pyramid.mp4": {"options": {"bf": "3", "b-pyramid": "normal"}},
    "open_gop.mp4": {"options": {"x264-params": "open-gop=1:bframes=3:b-adapt=0"}},
    "h264.mkv": {},
    "h264.avi": {"codec": "libx264"},
    "h264.ts": {},
    "hevc.mp4": {"codec": "libx265"},
    "mpeg4.mp4": {"codec": "mpeg4"},
    "mpeg4.avi": {},
    "vp9.webm": {},
    "uneven.mp4": {"times": [round(0.02 * n + 0.001 * n * n, 2) for n in range(70)]},
}


def clip_of(path, start=0.0, end=None):
    facts = inspect(path)
    return Clip(path, "", facts, start, min(end or facts.seconds, facts.seconds))


def cut(clip, size, sound=False):
    file = io.BytesIO()
    return video.cut(file, clip, size, sound), clips.watch(file.getvalue())


def fingerprint(frame):
    return hash(frame.to_image().tobytes())


def time_and_fingerprint(frame):
    image = frame.to_image()
    return clips.read(image).time, hash(image.tobytes())


@pytest.fixture(scope="module")
def encoded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoded")
    return {name: clips.make(folder / name, 7, seconds=6, size=(128, 96), **how) for name, how in ENCODINGS.items()}


@pytest.mark.parametrize("name", [long(name) if REAL[name][0] > 20 else name for name in REAL])
def test_real_clips_are_measured_and_sampled_as_plain_decoding_would(shared_data, name):
    path, (seconds, frames, size) = shared_data / "clips" / name, REAL[name]
    whole = clip_of(path)
    assert (whole.info.seconds, whole.info.frames, whole.info.size) == (
        pytest.approx(seconds, abs=0.01),
        frames,
        size,
    )
    with av.open(str(path)) as container:
        # A decoder gives frames in the order of showing, so the nth has the nth smallest stamp.
        stamps, plain = zip(*((f.time, crc32(f.planes[0])) for f in container.decode(video=0)), strict=True)
    times = [time - (min(stamps) if name.endswith("avi") else 0) for time in sorted(stamps)]
    for clip, count in ((whole, min(frames, 13)), (clip_of(path, 0.4 * seconds, 0.7 * seconds), min(frames // 3, 5))):
        got = decode.sample(clip, count, "middles", lambda frame: crc32(frame.planes[0]))
        middles = [clip.start + (n + 0.5) * clip.seconds / count for n in range(count)]
        inside = [index for index, time in enumerate(times) if clip.start - 1e-6 <= time < clip.end]
        wanted = [max((i for i in inside if times[i] <= middle + 1e-6), default=inside[0]) for middle in middles]
        assert [picture for _, picture in got] == [plain[index] for index in wanted]
        assert [time for time, _ in got] == pytest.approx([times[index] for index in wanted])
        assert wanted == sorted(set(wanted))


@pytest.mark.parametrize("name", REAL)
def test_real_clips_as_native_video_match_their_frames(shared_data, name):
    seconds, _, size = REAL[name]
    clip = clip_of(shared_data / "clips" / name, 0.3 * seconds, min(0.3 * seconds + 1, seconds))
    made, watched = cut(clip, size)
    assert made.method == ("remuxed" if name.endswith("webm") else "re-encoded")
    assert not watched.has_sound
    shown = watched.sampled(1, *(made.offsets or ()))[0]
    assert shown.size == (size[0] // 2 * 2, size[1] // 2 * 2)
    first = decode.sample(clip, 3, "ends", Painter(size, clip.info).picture)[0][1]
    assert max(ImageStat.Stat(ImageChops.difference(shown, first.resize(shown.size))).mean) < 8


@pytest.mark.parametrize("name", ENCODINGS)
@pytest.mark.parametrize("worth_a_seek", [1, 100])
def test_skipping_frames_changes_no_picture(encoded, name, worth_a_seek, monkeypatch):
    monkeypatch.setattr(decode, "_PACKETS_WORTH_A_SEEK", worth_a_seek)
    with av.open(str(encoded[name])) as container:
        plain = dict(map(time_and_fingerprint, container.decode(video=0)))
    for (start, end), count in itertools.product([(0, None), (1.75, 4.3), (3.8, 4.1), (5.5, 99)], [1, 3, 12]):
        clip = clip_of(encoded[name], start, end)
        got = decode.sample(clip, count, "middles", time_and_fingerprint)
        assert len(got) == count
        for time, (drawn, picture) in got:
            assert start <= drawn < clip.end
            assert (time, picture) == (pytest.approx(drawn), plain[drawn])


def as_jpeg(size, info):
    painter = Painter(size, info)
    return lambda frame: to_jpeg(painter.picture(frame))


@pytest.mark.parametrize("name", ENCODINGS)
def test_a_report_finds_the_frames_again_by_their_times(encoded, name):
    facts = inspect(encoded[name])
    clip, painter = Clip(encoded[name], "", facts, 0, facts.seconds), as_jpeg(facts.size, facts)
    times, jpegs = zip(*decode.sample(clip, 7, "middles", painter), strict=True)
    assert decode.on_show(clip, [time + 1e-4 for time in times], painter) == list(jpegs)


@pytest.mark.parametrize("name", ["pyramid.mp4", "open_gop.mp4", "h264.mkv", "hevc.mp4", "mpeg4.mp4", "vp9.webm"])
def test_the_fast_path_is_the_one_taken(encoded, name, monkeypatch):
    monkeypatch.delattr(decode, "every_frame")
    monkeypatch.setattr(decode, "_PACKETS_WORTH_A_SEEK", 1)
    assert len(decode.sample(clip_of(encoded[name], 1.75, 5.3), 7, "middles", fingerprint)) == 7


@pytest.mark.parametrize("name", ENCODINGS)
@pytest.mark.parametrize(("start", "end"), [(0, None), long(2, 4), (1.75, 4.35), long(3.8, 4.4)])
def test_native_video_shows_the_whole_interval_and_nothing_else(encoded, name, start, end):
    clip = clip_of(encoded[name], start, end)
    made, watched = cut(clip, clip.info.size)
    drawn = ENCODINGS[name].get("times") or [index / 10 for index in range(60)]
    shown = watched.sampled(100, *(made.offsets or ()))
    seen = [clips.read(next(same)).time for _, same in itertools.groupby(shown, key=id)]
    assert list(dict.fromkeys(seen)) == [time for time in drawn if start <= time < clip.end]
    assert max(clips.read(frame.to_image()).time for frame in watched.pictures) < clip.end
    # The mark says beforehand which cuts cannot be copied for their end's sake.
    marked = "exact-end" in corrections(clip, MediaOptions(form="source", fps=10), alone=True)
    assert (made.method == "remuxed") == (name not in ("h264.avi", "h264.ts", "mpeg4.mp4", "mpeg4.avi") and not marked)
    assert made.mime == ("video/webm" if name == "vp9.webm" else "video/mp4")


def test_only_the_window_is_sent(encoded):
    clip = clip_of(encoded["pyramid.mp4"], 2.5, 3.5)
    sent = [clips.read(frame.to_image()).time for frame in cut(clip, (128, 96))[1].pictures]
    assert 2.0 <= min(sent) <= max(sent) < 3.5


@pytest.mark.parametrize("size", [(64, 48), (32, 24)])
def test_sound_is_kept_only_when_asked_for(tmp_path, size):
    clip = clip_of(clips.make(tmp_path / "loud.mp4", seconds=4, sound=True), 1, 3)
    assert [cut(clip, size, sound)[1].has_sound for sound in (False, True)] == [False, True]


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_a_turned_video_comes_out_upright(tmp_path, degrees):
    with av.open(str(tmp_path / "turned.mp4"), "w") as output:
        stored = clips.draw(1234, 5.67, (128, 96)).rotate(-degrees, expand=True)
        stream = output.add_stream("libx264", rate=1, width=stored.width, height=stored.height)
        stream.set_display_rotation(degrees)
        output.mux([*stream.encode(av.VideoFrame.from_image(stored)), *stream.encode(None)])
    clip = clip_of(tmp_path / "turned.mp4")
    ((_, jpeg),) = decode.sample(clip, 1, "middles", as_jpeg(clip.info.size, clip.info))
    picture = Image.open(io.BytesIO(jpeg))
    assert (picture.size, clips.read(picture)) == ((128, 96), (1234, 5.67))


@pytest.mark.parametrize(("matrix", "tag"), [("ITU601", 6), ("ITU709", 1)])
@pytest.mark.parametrize("levels", ["MPEG", "JPEG"])
@pytest.mark.parametrize("size", [(64, 48), (33, 25)])
def test_colours_survive_any_matrix_and_range(tmp_path, matrix, tag, levels, size):
    colour = (200, 40, 70)
    with av.open(str(tmp_path / "colour.mp4"), "w") as output:
        stream = output.add_stream("libx264", rate=1, width=64, height=48, options={"crf": "1"})
        stream.codec_context.colorspace, stream.codec_context.color_range = tag, 1 + (levels == "JPEG")
        frame = av.VideoFrame.from_image(Image.new("RGB", (64, 48), colour))
        frame = frame.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range=levels)
        output.mux([*stream.encode(frame), *stream.encode(None)])
    clip = clip_of(tmp_path / "colour.mp4")
    ((_, jpeg),) = decode.sample(clip, 1, "middles", as_jpeg(size, clip.info))
    picture = Image.open(io.BytesIO(jpeg))
    assert (picture.size, ImageStat.Stat(picture).mean) == (size, pytest.approx(colour, abs=4))
    assert picture.quantization[0][:4] == [3, 2, 2, 3]


def test_an_interval_between_two_frames_gets_the_one_on_show(encoded):
    assert [time for time, _ in decode.sample(clip_of(encoded["h264.mkv"], 1.23, 1.24), 1, "middles", id)] == [1.2]


def test_a_file_that_is_no_video_is_refused(tmp_path):
    (tmp_path / "page.mp4").write_text("<html>Not found</html>")
    with pytest.raises((MediaError, av.FFmpegError)):
        inspect(tmp_path / "page.mp4")


@given(
    gaps=st.lists(st.integers(1, 300), min_size=1, max_size=60),
    bounds=st.tuples(st.floats(0, 0.99), st.floats(0.001, 1)),
    count=st.integers(1, 80),
    spacing=st.sampled_from(["middles", "ends"]),
)
def test_chosen_frames_are_in_order_and_inside(gaps, bounds, count, spacing):
    *times, length = [total / 100 for total in itertools.accumulate([0, *gaps])]
    start = round(bounds[0] * length, 3)
    end = min(length, start + max(0.001, round(bounds[1] * length, 3)))
    chosen = choose(times, start, end, count, spacing)
    inside = [index for index, time in enumerate(times) if start <= time < end - 1e-9]
    assert len(chosen) == count
    assert chosen == sorted(chosen)
    assert set(chosen) <= set(inside or [max(index for index, time in enumerate(times) if time <= start)])


def test_vector_frames_follow_the_authors_rule():
    times = [index / 30 for index in range(300)]
    assert choose(times, 0, 10, 8, "ends") == [0, 42, 85, 128, 170, 213, 256, 299]
    assert choose(times, 0, 10, 2, "ends") == [99, 199]
    assert choose(times, 0, 10, 1, "ends") == [149]


def test_counts_and_sizes():
    def clip(seconds):
        return Clip(
            Path(), "", VideoInfo(seconds, round(30 * seconds), (1920, 1080), 0, False, "h264", True, False), 0, seconds
        )

    assert lay_out([clip(10)] * 7, MediaOptions(fps=None, frames=32, spacing="ends")).counts == [5, 5, 5, 5, 4, 4, 4]
    capped = lay_out([clip(1000)], MediaOptions())
    assert (capped.counts, capped.rate) == ([512], 0.512)
    assert lay_out([clip(1000)], MediaOptions(form="source")).rate == 0.512
    assert lay_out([clip(0.1)], MediaOptions()).counts == [1]
    assert lay_out([clip(0.1)], MediaOptions(fps=None, frames=16)).counts == [3]
    assert fit((1920, 1080), 200_704) == (597, 336)
    assert fit((320, 240), 200_704) == (320, 240)


def test_the_store_evicts_the_least_recently_used(tmp_path):
    frames = store.FrameStore(tmp_path, 2500)
    with frames.using(digest("held")) as held:
        for name in ("held", "old", "new"):
            with frames.using(digest(name)) as entry:
                frames.added(sum(store.write(entry, [bytes(700)], {})["bytes"]))
        frames.shrink()
        assert {path.stem for path in tmp_path.glob("*.zip")} == {held.stem, digest("new")}


def test_a_damaged_store_entry_is_made_again(run, fake, tmp_path):
    run("--frame-dir", "frames")
    for entry in (tmp_path / "frames").iterdir():
        entry.write_bytes(entry.read_bytes().replace(b"JFIF", b"FIFJ"))
    assert run("--frame-dir", "frames", "--effort", "low").json["micro"] == 66.67


@pytest.mark.no_shortcuts
def test_a_second_model_decodes_nothing(run, monkeypatch):
    run()
    monkeypatch.delattr("apieval.media.store.pool._start")
    assert run(provider="anthropic").json["complete"]


class TestUploads:
    @pytest.fixture(autouse=True)
    def nothing_is_small(self, monkeypatch):
        monkeypatch.setattr(gemini, "INLINE_BYTES", 10)

    @pytest.fixture
    def mine(self, tmp_path):
        return clips.write_questions(tmp_path / "q", 6, clips=2)

    def test_each_video_is_uploaded_once_waited_for_and_deleted(self, run, fake, mine):
        fake.upload_states = ["PROCESSING", "PROCESSING", "ACTIVE"]
        assert run(provider="gemini", benchmark=mine).json["micro"] == 100
        assert (len(fake.deleted), fake.files, len(fake.arrived)) == (2, {}, 6)

    def test_an_expired_one_is_uploaded_again(self, run, fake, mine):
        fake.latency = lambda seen: (len(fake.served) == 1 and fake.files.clear()) or 0
        assert run("--concurrency", 1, provider="gemini", benchmark=mine).json["micro"] == 100
        assert (fake.paths.count("POST /upload/v1beta/files"), fake.files) == (3, {})

    @pytest.mark.parametrize(
        ("states", "reason"), [(["PROCESSING", "FAILED"], "could not process"), (["PROCESSING"], "not ready")]
    )
    def test_one_that_never_gets_ready_fails_its_questions(self, run, fake, mine, monkeypatch, states, reason):
        monkeypatch.setattr(uploads, "READY_DEADLINE_S", 0.2)
        fake.upload_states = states
        result = run("--limit", 2, provider="gemini", benchmark=mine, expect=3)
        assert [reason in row["error"] for row in result.rows] == [True, True]
        assert (fake.arrived, fake.files) == ([], {})
