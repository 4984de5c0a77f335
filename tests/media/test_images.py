"""Folders of frames and single images."""

import io
import shutil
from dataclasses import replace
from types import SimpleNamespace

import anyio
import pytest
from PIL import Image

from apieval.benchmarks.load import load
from apieval.core.config import RunConfig
from apieval.core.question import Segment
from apieval.errors import MediaError
from apieval.media.decode import images
from apieval.media.plan.corrections import corrections
from apieval.media.plan.layout import MediaOptions, lay_out
from apieval.media.store import fingerprint
from apieval.media.store.frames import FrameStore
from apieval.media.store.index import VideoIndex
from apieval.media.store.preparer import Preparer
from apieval.media.store.videos import Videos
from apieval.report.html import strips
from apieval.report.html.pictures import make_pictures
from apieval.run import workspace
from apieval.run.locate import Folders
from apieval.storage.run_folder import Run
from tests import clips
from tests.media.odd_files import FRAMES, NATIVE, InProcess, clip_of, shown

RED, SIZE = (200, 30, 30), (64, 48)


@pytest.fixture
def folder(tmp_path):
    return clips.make_folder(tmp_path / "frames", 7, seconds=4, rate=5)


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    return clips.make(tmp_path_factory.mktemp("twin") / "a.mp4", 7, seconds=4, rate=5)


@pytest.mark.parametrize(
    "options",
    [
        FRAMES,
        MediaOptions(max_pixels=1000),
        MediaOptions(form="mp4", paired=True, probe="reverse"),
        MediaOptions(fps=None, frames=4, spacing="ends"),
        MediaOptions(fps=None, frames=100),
    ],
)
@pytest.mark.parametrize("interval", [(0, None), (1.1, 3.3)])
def test_a_folder_shows_what_the_same_video_does(folder, twin, options, interval):
    got, expected = shown(clip_of(folder, *interval, rate=5), options), shown(clip_of(twin, *interval), options)
    assert got.times == expected.times
    for name in ("times", "fps", "seconds", "width", "height"):
        assert got.record[name] == expected.record[name]


def test_native_video_is_joined_and_slow_frames_stay_on_show(folder):
    got = shown(clip_of(folder, 1, 3, rate=5), NATIVE)
    assert (got.record["method"], got.times) == ("joined", [1.2, 1.6, 2.2, 2.6])
    slow = clip_of(folder, 5, 25, rate=0.1)
    assert sorted(set(shown(slow).record["times"])) == [0, 10, 20]
    assert corrections(slow, FRAMES) == ()


def test_one_folder_at_two_rates_shares_no_frames(folder, tmp_path):
    videos = Videos(VideoIndex(tmp_path / "index"), FrameStore(tmp_path / "store", 1e9), InProcess())
    segment = Segment("frames", folder, 0, 2, videos.index.hashes([folder])[folder])

    async def first_frame(rate):
        await videos.inspect([segment])
        preparer = Preparer(MediaOptions(fps=None, frames=1), videos.store, videos.pool)
        async with preparer.prepared([videos.clip(segment._replace(rate=rate))]) as media:
            return clips.read(Image.open(io.BytesIO(media.load()[0].jpegs[0]))).time

    assert [anyio.run(first_frame, rate) for rate in (5, 10)] == [1.0, 2.0]
    with pytest.raises(MediaError, match="needs a rate"):
        videos.clip(segment)


def test_clutter_names_and_types_do_not_matter(folder, tmp_path):
    before = fingerprint.hash_of(folder)
    for name in (".DS_Store", "._1.jpg", "Thumbs.db", "notes.txt"):
        (folder / name).write_text("clutter")
    (folder / "more.jpg").mkdir()
    (folder / "10.jpg").rename(folder / "010.JPEG")
    assert fingerprint.hash_of(folder) == before
    for number, suffix in enumerate(["PNG", "webp", "Bmp", "tif"], 2):
        Image.open(folder / f"{number}.jpg").save(folder / f"{number}.{suffix}")
        (folder / f"{number}.jpg").unlink()
    assert shown(clip_of(folder, rate=5), MediaOptions(fps=5)).times == [index / 5 for index in range(20)]


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: shutil.copy(folder / "1.jpg", folder / "4.jpg"),
        lambda folder: shutil.copy(folder / "1.jpg", folder / "21.jpg"),
        lambda folder: (folder / "4.jpg").unlink(),
        lambda folder: (folder / "4.jpg").rename(folder / "40.jpg"),
    ],
)
def test_a_hash_is_remembered_until_a_frame_changes(folder, tmp_path, monkeypatch, change):
    index, clip = VideoIndex(tmp_path / "index"), clip_of(folder, rate=5)
    assert index.hashes([folder]) == {folder: clip.sha256}
    with monkeypatch.context() as patch:
        patch.delattr(fingerprint, "_file_hash")
        assert index.hashes([folder]) == {folder: clip.sha256}
        shown(clip)
    change(folder)
    with pytest.raises(MediaError, match="changed or removed during the run"):
        shown(clip)
    assert index.hashes([folder])[folder] != clip.sha256


def test_only_chosen_frames_are_decoded_and_a_bad_one_is_named(folder):
    (folder / "3.jpg").write_bytes((folder / "3.jpg").read_bytes()[:-60])
    (folder / "4.jpg").write_bytes(b"")
    (folder / "5.jpg").unlink()
    (folder / "5.jpg").symlink_to("gone")
    assert shown(clip_of(folder, rate=5), MediaOptions(fps=None, frames=2)).times == [1.0, 3.0]
    for start, message in ((0.4, "3.jpg is damaged"), (0.6, "4.jpg is not a JPEG"), (0.8, "5.jpg .* cannot be read")):
        with pytest.raises(MediaError, match=f"frames: its frame {message}"):
            shown(clip_of(folder, start, start + 0.2, rate=5))


def test_empty_folders_and_bombs_are_refused(tmp_path):
    (folder := tmp_path / "frames").mkdir()
    with pytest.raises(MediaError, match="holds no JPEG"):
        clip_of(folder, rate=1)
    Image.new("1", (8, 8)).save(bomb := folder / "1.bmp")
    for side in (10_000, 60_000):
        data = bomb.read_bytes()
        bomb.write_bytes(data[:18] + 2 * side.to_bytes(4, "little") + data[26:])
        for path in (folder, bomb):
            with pytest.raises(MediaError, match="million pixels"):
                clip_of(path, rate=1)


def test_frames_of_other_sizes_fit_the_first(tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for number, size in enumerate([SIZE, (128, 96), (48, 96)]):
        Image.new("RGB", size, "white").save(folder / f"{number}.png")
    pictures = shown(clip_of(folder, rate=2)).pictures
    assert [p.convert("L").point(lambda v: 255 * (v > 128)).getbbox() for p in pictures] == [
        (0, 0, *SIZE),
        (0, 0, *SIZE),
        (20, 0, 44, 48),
    ]


@pytest.mark.parametrize(
    ("name", "mode", "stored", "seen", "how", "corrected"),
    [
        ("a.jpg", "RGB", RED, RED, {}, False),
        ("a.webp", "RGB", RED, RED, {}, False),
        ("a.png", "RGBA", (*RED, 255), RED, {}, False),
        ("a.jpg", "L", 90, (90,) * 3, {}, False),
        ("a.png", "I;16", 0x8080, (128,) * 3, {}, False),
        ("a.tif", "I;16B", 0x8080, (128,) * 3, {}, False),
        ("a.jpg", "CMYK", (55, 225, 225, 0), RED, {}, False),
        ("a.png", "RGBA", (0, 0, 0, 0), (255,) * 3, {}, True),
        ("a.png", "P", 0, (255,) * 3, {"transparency": 0}, True),
        ("a.tif", "RGB", RED, RED, {"compression": "jpeg"}, True),
        ("a.jpg", "RGB", RED, RED, {"dpi": (72, 144)}, True),
    ],
)
def test_images_look_as_in_a_viewer_and_only_changed_ones_get_new_keys(
    tmp_path, name, mode, stored, seen, how, corrected
):
    (folder := tmp_path / "frames").mkdir()
    Image.new(mode, SIZE, stored).save(folder / name, **how)
    for path in (folder, folder / name):
        (picture,) = shown(clip := clip_of(path, rate=1)).pictures
        assert (picture.size, picture.getpixel((9, 9))) == (SIZE, pytest.approx(seen, abs=4))
    assert clip.seconds == images.IMAGE_S
    assert corrections(clip, FRAMES) == ("image",) * corrected


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_exif_orientation(tmp_path, suffix):
    (folder := tmp_path / "frames").mkdir()
    exif = Image.Exif()
    exif[274] = 6
    clips.draw(7, 1.5, SIZE).transpose(Image.Transpose.ROTATE_90).save(folder / f"1.{suffix}", exif=exif)
    for path in (folder, folder / f"1.{suffix}"):
        assert [clips.read(picture) for picture in shown(clip_of(path, rate=1)).pictures] == [(7, 1.5)]


def test_one_image_as_video_goes_at_a_rate_that_the_server_keeps(tmp_path):
    clips.draw(7, 0, SIZE).save(path := tmp_path / "a.png")
    layout = lay_out([clip_of(path)], MediaOptions("mp4", fps=None, frames=8, paired=True, max_rate=2))
    assert (layout.rate, len(layout.sizes)) == (2, 2)


@pytest.mark.parametrize("provider", ["gemini", "openai"])
def test_a_run_and_its_strips(folder, tmp_path, run, fake, monkeypatch, provider):
    questions = clips.write_questions(tmp_path / "questions", 3, clips=1)
    clips.draw(7, 9, SIZE).save(image := tmp_path / "a.png")
    segments = [
        Segment("frames", folder, 1, 2, rate=5),
        Segment("frames", folder, 1, 2, rate=10),
        Segment("a.png", image),
    ]
    loaded = load(str(questions))
    asked = [replace(q, segments=(segment,)) for q, segment in zip(loaded.questions, segments, strict=True)]
    monkeypatch.setattr(workspace, "load", lambda *_, **__: replace(loaded, questions=asked))
    done = run("--fps", 2, provider=provider, benchmark=questions)
    rows = sorted(done.rows, key=lambda row: row["id"])
    expected = [[1.2, 1.6], [2.4, 3.4], [9]]
    assert sorted([code.time for code in seen.codes] for seen in fake.served) == expected
    showings = [strips.Showing(row, RunConfig.from_json(row["settings"]), done.folder) for row in rows]
    entry = SimpleNamespace(
        record=Run(done.folder).record,
        settings=showings[0].config,
        marked=SimpleNamespace(rows=lambda: zip(rows, rows, strict=True)),
    )
    monkeypatch.setenv("APIEVAL_CACHE_DIR", str(tmp_path / "empty"))
    made = anyio.run(make_pictures, showings, [entry], Folders(tmp_path), 10**6, print)
    pictures = [[Image.open(io.BytesIO(made.pictures[f.shot])) for f in strip.frames] for strip in made.strips]
    assert [[clips.read(picture).time for picture in strip] for strip in pictures] == expected
