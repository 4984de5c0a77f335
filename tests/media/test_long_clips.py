"""What makes a long clip quick changes no picture: decoding in threads, and encoding only what a server samples."""

import io

import pytest

from apieval.media.decode import frames as decode
from apieval.media.decode import video
from apieval.media.decode.picture import Painter
from tests import clips
from tests.media.test_media import ENCODINGS, clip_of, encoded, fingerprint  # noqa: F401


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(decode, "_PACKETS_WORTH_THREADS", 1)
    monkeypatch.setattr(decode, "_LEAST_BATCH_PACKETS", 1)


@pytest.mark.parametrize("name", ENCODINGS)
def test_threads_give_the_same_frames_with_no_second_decoding(encoded, name, small_batches, monkeypatch):  # noqa: F811
    cases = [(clip_of(encoded[name]), 25), (clip_of(encoded[name], 1.75, 5.3), 7)]
    plain_decodings, every_frame = [], decode.every_frame
    monkeypatch.setattr(decode, "every_frame", lambda *given: plain_decodings.append(1) or every_frame(*given))
    alone = [decode.sample(clip, count, "ends", fingerprint) for clip, count in cases]
    needed_alone = len(plain_decodings)
    assert [decode.sample(clip, count, "ends", fingerprint, threads=3) for clip, count in cases] == alone
    assert len(plain_decodings) == 2 * needed_alone


def test_a_surprise_in_a_thread_costs_no_frame(tmp_path, small_batches, monkeypatch):
    clip = clip_of(clips.make(tmp_path / "a.mp4", 7, seconds=6, options={"g": "10"}))
    expected, only, surprised = decode.sample(clip, 12, "middles", fingerprint), decode._only, []

    def fails_late(source, clip, timeline, positions):
        if positions[0] > 30:
            surprised.append(positions)
            raise decode._Surprise
        return only(source, clip, timeline, positions)

    monkeypatch.setattr(decode, "_only", fails_late)
    assert decode.sample(clip, 12, "middles", fingerprint, threads=2) == expected
    assert surprised


@pytest.mark.parametrize("name", ENCODINGS)
@pytest.mark.parametrize(("start", "end", "rate"), [(0, None, 2), (1.75, 4.3, 1.137), (0.4, 1.2, 24)])
def test_a_server_samples_the_same_moments_as_from_every_frame(encoded, name, start, end, rate):  # noqa: F811
    def sent(rate):
        video.cut(file := io.BytesIO(), clip_of(encoded[name], start, end), (96, 72), False, rate=rate)
        return clips.watch(file.getvalue())

    whole, sampled = sent(None), sent(rate)
    moments = [clips.read(picture).time for picture in sampled.sampled(rate)]
    assert moments == [clips.read(picture).time for picture in whole.sampled(rate, end=sampled.seconds)]
    assert sampled.times == pytest.approx([number / rate for number in range(len(moments))])
    assert sampled.seconds == pytest.approx(whole.seconds, abs=0.1)


@pytest.mark.parametrize("size", [(91, 67), (201, 151)])
def test_the_quick_way_to_an_odd_width_changes_no_pixel(encoded, size):  # noqa: F811
    clip = clip_of(encoded["pyramid.mp4"])
    ((_, frame),) = decode.sample(clip, 1, "middles", lambda frame: frame)
    direct = frame.reformat(*size, "rgb24", interpolation="BICUBIC").to_image()
    assert Painter(size, clip.info).picture(frame).tobytes() == direct.tobytes()
