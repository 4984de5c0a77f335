"""Files that change, stores that are shared, and decoders that cannot work."""

import os
import shutil
import sys
from pathlib import Path

import anyio
import pytest

from apieval.errors import ApievalError, MediaError
from apieval.files import json_line
from apieval.media.decode import frames as decode
from apieval.media.decode import worker
from apieval.media.plan.clip import Clip
from apieval.media.plan.layout import MediaOptions
from apieval.media.store import frames as store
from apieval.media.store import pool
from apieval.media.store.fingerprint import hash_of
from apieval.media.store.index import VideoIndex
from apieval.media.store.preparer import Preparer
from tests import clips
from tests.media.odd_files import FRAMES, NATIVE, InProcess, clip_of, shown, thumbnail

pytestmark = pytest.mark.no_shortcuts


@pytest.fixture
def clip(tmp_path):
    return clip_of(clips.make(tmp_path / "a.mp4", 1))


def info_of(path, sha256, folder, decoders):
    return anyio.run(VideoIndex(folder).info, {sha256: path}, decoders)[sha256]


def test_a_replaced_video_leaves_no_frames_and_no_note(tmp_path, clip):
    VideoIndex(tmp_path / "hashes").hashes([clip.path])
    clips.make(clip.path, 2)
    for look in (lambda: shown(clip), lambda: shown(clip, NATIVE), lambda: thumbnail(clip, 0)):
        with pytest.raises(MediaError, match="changed or removed during the run"):
            look()
    assert "changed" in str(info_of(clip.path, clip.sha256, tmp_path / "notes", InProcess()))
    assert not (tmp_path / "notes").exists()
    clips.make(clip.path, 1)
    assert clips.read(shown(clip).pictures[0]).clip == 1


def test_a_video_that_is_swapped_and_put_back_while_it_is_decoded(tmp_path, clip, monkeypatch):
    original, sample = shutil.copy(clip.path, tmp_path / "original.mp4"), decode.sample

    def swapping(*arguments):
        clips.make(clip.path, 2)
        frames = sample(*arguments)
        original.replace(clip.path)
        return frames

    monkeypatch.setattr(decode, "sample", swapping)
    with pytest.raises(MediaError, match="changed"):
        worker.extract(tmp_path / "entry.zip", clip, 2, "middles", (64, 48))
    assert not (tmp_path / "entry.zip").exists()


def test_notes_are_read_back_whole_and_the_first_releases_are_ignored(tmp_path):
    path = clips.make(tmp_path / "a.mp4", times=[0, 3, 3.1])
    old = {"seconds": 9, "frames": 9, "size": [9, 9], "rotation": 0, "stretched": False, "codec": "h264"}
    (tmp_path / f"{hash_of(path)}-1.json").write_bytes(json_line(old | {"orderly": True, "has_sound": False}))
    fresh = info_of(path, hash_of(path), tmp_path, InProcess())
    assert fresh.uneven_times == (0, 3, 3.1)
    assert info_of(tmp_path / "gone.mp4", hash_of(path), tmp_path, InProcess()) == fresh
    assert all(note.read_bytes().startswith(b'{"seconds":') for note in tmp_path.glob("*.json"))


@pytest.mark.parametrize("options", [FRAMES, MediaOptions(form="mp4")])
@pytest.mark.parametrize("has_links", [True, False])
def test_eviction_by_another_run_takes_nothing_from_this_one(tmp_path, clip, options, has_links, monkeypatch):
    def no_links(*_):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(os, "link", no_links)
    folder = tmp_path / "store"
    other = store.FrameStore(folder, 1)

    class Evicted(InProcess):
        async def run(self, *job):
            other.shrink()
            result = await super().run(*job)
            other.shrink()
            return result

    async def ask():
        preparer = Preparer(options, store.FrameStore(folder, 1e9), Evicted())
        async with preparer.prepared([clip]) as media:
            made = media.load()
        async with preparer.prepared([clip]) as media:
            other.shrink()
            assert not list(store.entries_in(folder))
            assert media.load() == made

    anyio.run(ask)
    assert not list(folder.iterdir())


def test_links_left_by_a_killed_run_are_cleared(tmp_path):
    left, live = (tmp_path / f"{digit * 64}.{digit * 32}.held" for digit in "01")
    for path in (left, live):
        store.write(path, [b"frame"], {})
    os.utime(left, (0, 0))
    store.FrameStore(tmp_path, 1).shrink()
    assert list(tmp_path.glob("*.held")) == [live]


def test_a_decoder_that_cannot_start_says_why(tmp_path, clip, monkeypatch):
    script = "import sys; sys.modules['av'] = None; import apieval.media.decode.worker"
    monkeypatch.setattr(pool, "WORKER", [sys.executable, "-c", script])
    with pytest.raises(ApievalError, match=r"(?s)decoder cannot start.*import of av halted"):
        info_of(clip.path, clip.sha256, tmp_path, pool.DecoderPool(60))


def test_a_decoder_without_memory_names_the_flag(monkeypatch):
    script = "from apieval.media.decode import worker; worker.JOBS['extract'] = bytes; worker.serve()"
    monkeypatch.setattr(pool, "WORKER", [sys.executable, "-c", script])

    async def decode_too_much():
        async with pool.DecoderPool(60) as decoders:
            await decoders.run("extract", 2**62)

    with pytest.raises(MediaError, match=r"^the decoder ran out of memory.*--max-pixels"):
        anyio.run(decode_too_much)


def test_a_long_clip_has_longer_to_decode(monkeypatch):
    script = (
        "import time; from apieval.media.decode import worker\n"
        "worker.JOBS['slow'] = lambda clip: time.sleep(0.5) or 'decoded'\n"
        "worker.serve()"
    )
    monkeypatch.setattr(pool, "WORKER", [sys.executable, "-c", script])

    async def decode():
        async with pool.DecoderPool(0.25) as decoders:
            assert await decoders.run("slow", Clip(Path("a.mp4"), "", None, 0, 10 * 3600)) == "decoded"
            with pytest.raises(MediaError, match=r"took over 0\.25 s"):
                await decoders.run("slow", Clip(Path("a.mp4"), "", None, 0, 60))

    anyio.run(decode)
