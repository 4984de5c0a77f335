"""Media that is too large to hold goes to the store and the server in pieces, and arrives whole."""

import hashlib
import io
import os
import pickle
import tracemalloc

import anyio
import av
import httpx2
import pytest
from PIL import Image, ImageStat

from apieval.media.decode import video, worker
from apieval.media.store import frames as store
from apieval_providers.hosted import gemini
from apieval_providers.wire.http import in_pieces
from tests import clips
from tests.media.odd_files import clip_of


def peak_bytes(action):
    tracemalloc.start()
    try:
        return action(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    """About 8 MB, in frames that do not compress."""
    with av.open(str(path := tmp_path_factory.mktemp("large") / "noise.mp4"), "w") as output:
        options = {"preset": "ultrafast", "qp": "1", "g": "5"}
        stream = output.add_stream("libx264", rate=20, width=320, height=240, options=options)
        for _ in range(60):
            output.mux(stream.encode(av.VideoFrame.from_image(Image.frombytes("RGB", (320, 240), os.urandom(230_400)))))
        output.mux(stream.encode(None))
    return clip_of(path)


@pytest.mark.parametrize(
    ("job", "how"), [(worker.cut, [(320, 240), False]), (worker.extract, [60, "ends", (320, 240)])]
)
def test_a_decoder_holds_little_of_what_it_stores(noise, tmp_path, monkeypatch, job, how):
    whole = job(tmp_path / "whole.zip", noise, *how)
    monkeypatch.setattr(store, "_MOST_SPOOLED_BYTES", 100_000)
    monkeypatch.setattr(store, "_PIECE_BYTES", 100_000)
    meta, peak = peak_bytes(lambda: job(tmp_path / "pieces.zip", noise, *how))
    blobs = store.read(tmp_path / "pieces.zip", range(len(meta["bytes"])))
    assert (meta, hashlib.sha256(b"".join(blobs)).hexdigest()) == (whole, whole["sha256"])
    assert peak < sum(meta["bytes"]) / 3
    assert sorted(path.name for path in tmp_path.glob("*.*")) == ["pieces.zip", "whole.zip"]


def test_a_blob_is_read_as_a_file(tmp_path):
    store.write(tmp_path / "entry.zip", [b"other", b"0123456789"], {})
    with store.BlobFile(tmp_path / "entry.zip", 1) as file:
        assert (file.seek(0, os.SEEK_END), file.seek(2), file.read(3), file.tell()) == (10, 2, b"234", 5)
        assert (file.read(), file.read(1), file.seek(0), file.read(1)) == (b"56789", b"", 0, b"0")


def test_picked_blobs_come_in_order_and_few_at_a_time(tmp_path):
    blobs = [bytes([number]) * 10_000 for number in range(200)]
    store.write(entry := tmp_path / "entry.zip", blobs, {})
    picked = store.Picked([(entry, number) for number in reversed(range(200))])
    firsts, peak = peak_bytes(lambda: [blob[0] for blob in picked])
    assert (firsts, picked[0], peak < 1_000_000) == ([*reversed(range(200))], blobs[-1], True)
    pickled = pickle.dumps(picked)
    entry.unlink()
    assert pickle.loads(pickled) == blobs[::-1]


def test_an_upload_goes_in_pieces_and_is_made_again_if_the_store_damaged_it(run, fake, tmp_path, monkeypatch):
    monkeypatch.setattr(gemini, "INLINE_BYTES", 10)
    monkeypatch.setattr("google.genai._api_client.CHUNK_SIZE", 500)
    monkeypatch.delattr("apieval.media.store.preparer.Prepared._video")
    flags = {"provider": "gemini", "benchmark": clips.write_questions(tmp_path / "q", 1)}
    first = run("--frame-dir", "frames", **flags)
    assert sum("resumable" in path for path in fake.paths) > 2
    (entry,) = (tmp_path / "frames").iterdir()
    entry.write_bytes(entry.read_bytes().replace(b"mdat", b"tadm"))
    again = run("--frame-dir", "frames", "--effort", "low", **flags)
    assert (first.json["micro"], again.json["micro"], b"mdat" in entry.read_bytes()) == (100, 100, True)


@pytest.mark.parametrize(("matrix", "tag"), [("ITU601", 2), ("ITU601", 6), ("ITU709", 1)])
@pytest.mark.parametrize("levels", ["MPEG", "JPEG"])
@pytest.mark.parametrize("size", [(64, 48), (32, 24)])
def test_re_encoding_keeps_the_colours(tmp_path, matrix, tag, levels, size):
    colour = (200, 40, 70)
    with av.open(str(tmp_path / "colour.ts"), "w") as output:
        stream = output.add_stream("libx264", rate=10, width=64, height=48, options={"crf": "1", "g": "1"})
        stream.codec_context.colorspace, stream.codec_context.color_range = tag, 1 + (levels == "JPEG")
        for _ in range(5):
            frame = av.VideoFrame.from_image(Image.new("RGB", (64, 48), colour))
            output.mux(stream.encode(frame.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range=levels)))
        output.mux(stream.encode(None))
    file = io.BytesIO()
    assert video.cut(file, clip_of(tmp_path / "colour.ts"), size, False).method == "re-encoded"
    watched = clips.watch(file.getvalue())
    assert (watched.seconds, [frame.key_frame for frame in watched.pictures]) == (0.5, [True] + [False] * 4)
    picture = watched.pictures[-1].to_image()
    assert (picture.size, ImageStat.Stat(picture).mean) == (size, pytest.approx(colour, abs=5))


def test_a_large_body_is_sent_in_pieces_and_then_let_go():
    body = os.urandom(2**21 + 5)
    whole = httpx2.Request("POST", "http://127.0.0.1/", content=body, headers={"x-own": "1"})
    request = in_pieces(whole)

    async def pieces():
        return [piece async for piece in request.stream]

    sent = anyio.run(pieces)
    assert (len(sent), b"".join(sent), request.headers, request.url) == (3, body, whole.headers, whole.url)
    assert anyio.run(pieces) == []
