"""A download is what the hub listed and what the questions need, or `data fetch` fails."""

import gzip
import struct
import zipfile
from pathlib import Path

import pytest

from apieval.benchmarks.load import load
from apieval.core.spec import Layer
from apieval.run.plan.selection import select
from apieval.settings.resolve import resolve
from tests.benchmarks.remote import in_zips, noise, on_disk, publish
from tests.fake.hub import tarred, zipped

FOUR = noise(4)


def split(name, whole, endings):
    size = -(-len(whole) // len(endings))
    return {name + ending: whole[n * size : (n + 1) * size] for n, ending in enumerate(endings)}


def joined_tars(files):
    items = list(files.items())
    return tarred(dict(items[:2])) + tarred(dict(items[2:]))


def asked_by_a_run(**flags):
    spec = resolve(Layer("flag", {"benchmark": "bench.toml", **flags}))
    return {f"videos/{question.video}" for question in select(load("bench.toml"), spec, lambda _: True).values()}


def test_twenty_questions_from_twenty_zips_on_a_troubled_hub(hub, fetch):
    videos = noise(100)
    publish(hub, videos, in_zips(videos, 20))
    hub.limits_every, hub.expires_every, hub.cuts_after, hub.page_size = 13, 17, 15_000, 7
    said = fetch("bench.toml", "--limit", 20, "--seed", 3).err
    wanted = asked_by_a_run(limit=20, seed=3)
    assert on_disk() == {name: videos[name] for name in wanted} and len(wanted) == 20
    indexes = 100 * 60 + 20 * 100
    assert hub.bytes_sent <= 1.1 * 20 * 20_000 + indexes
    assert said.index("Terms") < said.index("0.4 MB to download") and "limits your rate" in said
    assert set(hub.requests) == {("hub", "Bearer hf_synthetic"), ("second", None)}
    hub.requests.clear()
    fetch("bench.toml", "--limit", 20, "--seed", 3)
    assert not hub.requests


LAYOUTS = {
    "loose": lambda files: files,
    "zip in parts": lambda files: split("v.zip", zipped(files), [".001", ".002", ".003"]),
    "bzip2 zip": lambda files: {"v.zip": zipped(files, zipfile.ZIP_BZIP2)},
    "eleven parts": lambda files: split("v.tar", tarred(files), [f".part{n}" for n in range(1, 12)]),
    "joined tars": lambda files: split("v.tar", joined_tars(files), [".part.aa", ".part.ab"]),
    "joined tar.gz": lambda files: split("v.tar.gz", gzip.compress(joined_tars(files), 1), [".aa", ".ab"]),
}


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_however_an_archive_is_split(hub, fetch, layout, ranges):
    videos = noise(8)
    publish(hub, videos, LAYOUTS[layout](videos))
    hub.serves_ranges = ranges
    said = fetch("bench.toml", "--shard", "1/4").err
    if layout == "loose" or (ranges and layout not in ("bzip2 zip", "joined tar.gz")):
        assert on_disk() == {name: videos[name] for name in asked_by_a_run(shard="1/4")}
        assert hub.bytes_sent < 4 * 20_000
    else:
        assert said.index("whole archives") < said.index("to download") < said.index("Unpacking")
    fetch("bench.toml")
    assert on_disk() == videos
    assert on_disk(".cache/apieval/partial/**/*") == {}


@pytest.mark.parametrize("lasting", [False, True])
@pytest.mark.parametrize("offset", [5000, 20_992], ids=["in a video", "on a header"])
@pytest.mark.parametrize("layout", ["loose", "zip in parts", "joined tars"])
def test_zeros_on_the_way_never_reach_the_folder(hub, fetch, layout, offset, lasting):
    publish(hub, FOUR, LAYOUTS[layout](FOUR))
    victim, spoiled = list(hub.files)[1], []
    first = min(offset, len(hub.files[victim]) - 1000)

    def tamper(name, start, data):
        if name != victim or not start - 4096 < first < start + len(data) or (spoiled and not lasting):
            return data
        spoiled.append(start)
        return bytes(0 if first <= start + at < first + 4096 else byte for at, byte in enumerate(data))

    hub.tamper = tamper
    said = fetch("bench.toml", expect=2 if lasting else 0).err
    assert spoiled and on_disk().items() <= FOUR.items() and ("is damaged" in said) == lasting
    hub.tamper = lambda name, start, data: data
    fetch("bench.toml")
    assert on_disk() == FOUR


@pytest.mark.parametrize("files", [lambda files: files, lambda files: in_zips(files, 1)], ids=["loose", "deflated"])
def test_a_later_command_goes_on_from_the_cut(hub, fetch, files):
    videos = noise(1)
    publish(hub, videos, files(videos))
    hub.cuts_after = 15_000
    hub.tamper = lambda name, start, data: b"" if 14_000 < start < 19_000 else data
    assert "The same command goes on" in fetch("bench.toml", expect=2).err
    assert on_disk() == {}
    hub.tamper, hub.sent = lambda name, start, data: data, []
    fetch("bench.toml")
    assert on_disk() == videos and hub.bytes_sent < 6000


def test_a_video_that_the_download_lacks_is_an_error(hub, fetch):
    publish(hub, noise(5), in_zips(FOUR, 2))
    assert "does not have 4.mp4" in fetch("bench.toml", expect=2).err
    assert on_disk() == FOUR


@pytest.mark.parametrize("damage", [lambda data: data[:900], lambda data: data[::-1]], ids=["cut", "of the same size"])
def test_a_video_that_was_damaged_later_is_named(hub, fetch, damage):
    publish(hub, FOUR, in_zips(FOUR, 1))
    fetch("bench.toml")
    (path := Path("data/videos/2.mp4")).write_bytes(damage(FOUR["videos/2.mp4"]))
    assert "2.mp4 differs from the download's file" in fetch("bench.toml", expect=2).err
    path.unlink()
    fetch("bench.toml")
    assert on_disk() == FOUR


@pytest.mark.parametrize("ranges", [True, False])
def test_videos_that_another_tool_unpacked_are_not_downloaded(hub, fetch, ranges):
    publish(hub, FOUR, in_zips(FOUR, 1))
    hub.serves_ranges = ranges
    Path("data/videos").mkdir(parents=True)
    for name, content in FOUR.items():
        Path("data", name).write_bytes(content)
    assert "to download" not in fetch("bench.toml").err
    assert not ranges or hub.bytes_sent < 1000


def test_archives_that_are_in_the_folder_are_checked_unpacked_and_kept(hub, fetch):
    publish(hub, FOUR, {"v.zip": zipped(FOUR)})
    Path("data").mkdir()
    Path("data/v.zip").write_bytes(hub.files["v.zip"][::-1])
    assert "v.zip differs" in fetch("bench.toml", expect=2).err
    Path("data/v.zip").write_bytes(hub.files["v.zip"])
    fetch("bench.toml")
    assert on_disk() == FOUR and Path("data/v.zip").exists() and not hub.bytes_sent


def test_deflate64_is_named(hub, fetch):
    archive = bytearray(zipped(FOUR))
    struct.pack_into("<H", archive, archive.rindex(b"PK\x01\x02") + 10, 9)
    publish(hub, FOUR, {"v.zip": bytes(archive)})
    assert "v.zip is packed with Deflate64" in fetch("bench.toml", expect=2).err


def test_a_folder_of_frames_appears_whole(hub, fetch):
    frames = {f"videos/show/{n}.jpg": bytes([n]) * 1000 for n in range(5)}
    publish(hub, ["videos/show"], {"v.zip": zipped(frames)}, "frame_rate = 3")
    hub.tamper = lambda name, start, data: data.replace(b"\4" * 9, b"\5" * 9)
    fetch("bench.toml", expect=2)
    assert not Path("data/videos/show").exists()
    hub.tamper = lambda name, start, data: data
    fetch("bench.toml")
    assert on_disk() == frames


def test_subtitles_that_were_not_fetched_do_not_pass_for_none(hub, fetch):
    subtitles = {f"subs/{name[7:]}.srt": b"" for name in list(FOUR)[:3]}
    more = 'subtitles = { folder = "subs", name = "{video}.srt", optional = true }'
    publish(hub, FOUR, {"v.zip": zipped(FOUR), "subs.zip": zipped(subtitles)}, more)
    fetch("bench.toml", "--limit", 2)
    assert on_disk("subs/*").keys() == subtitles.keys() & {f"subs/{name[7:]}.srt" for name in on_disk()}
    named = {question.video for question in load("bench.toml").questions if question.segments[0].subtitle_file}
    assert named == {"0.mp4", "1.mp4", "2.mp4"}
