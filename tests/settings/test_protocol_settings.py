"""The settings that protocols need: token budgets, patches, spacing, sampling, option labels, PNG and {subtitles}."""

import math
import random
from pathlib import Path

import pytest

from apieval.media.plan.clip import Clip, VideoInfo
from apieval.media.plan.layout import MediaOptions, Patches, lay_out, nominal_frames
from tests import clips

QWEN = MediaOptions("list", max_frames=2048, spacing="qwen", patches=Patches(32, 224_000, 640, 128, 2))


def clip_of(seconds, size, rate=25):
    info = VideoInfo(seconds, round(seconds * rate), size, 0, False, "h264", True, False)
    return Clip(Path("clip.mp4"), "", info, 0, seconds)


def defaults(questions, tmp_path, text):
    """A description is the shortest way to a setting that has no flag."""
    (tmp_path / "own.toml").write_text(
        f'annotations = "{questions}"\nvideo_folder = "{questions.parent}"\n[defaults]\n{text}'
    )
    return tmp_path / "own.toml"


# From qwen-vl-utils 0.0.14. tests/real/test_vllm.py asks the library itself.
@pytest.mark.parametrize(
    ("seconds", "size", "count", "sent"),
    [
        (1, (320, 240), 4, (448, 320)),
        (10.9, (640, 360), 20, (640, 352)),
        (300, (1280, 720), 600, (1056, 576)),
        (3600, (1280, 720), 2048, (608, 352)),
    ],
)
def test_frames_are_counted_and_sized_as_by_qwens_library(seconds, size, count, sent):
    assert lay_out([clip_of(seconds, size)], QWEN).sizes == [sent] * count


def test_qwens_spacing_rounds_to_the_nearest_frame_from_end_to_end():
    assert nominal_frames(clip_of(8, (64, 48)), 8, "qwen") == [0, 28, 57, 85, 114, 142, 171, 199]


def test_a_budget_holds_for_any_clip():
    dice = random.Random(0)
    for _ in range(300):
        clip = clip_of(dice.uniform(1, 4000), (dice.randint(200, 2000), dice.randint(200, 2000)))
        patches = Patches(dice.choice([28, 32]), dice.randint(10_000, 300_000), dice.randint(16, 900))
        sizes = lay_out([clip], MediaOptions(patches=patches)).sizes
        tokens = math.prod(sizes[0]) / patches.side**2
        assert [side % patches.side for side in sizes[0]] == [0, 0]
        assert tokens <= min(patches.frame_tokens, patches.video_tokens / len(sizes))


@pytest.mark.parametrize(("media", "size"), [("frames", (32, 16)), ("video", (48, 32))])
def test_a_pair_of_a_videos_frames_shares_its_tokens(run, fake, media, size):
    fake.server = "vllm"
    run("--limit", 1, "--media", media, "--patch", 16, "--video-tokens", 16, provider="local")
    assert [picture.size for picture in fake.served[0].pictures] == [size] * 4


@pytest.mark.parametrize(
    ("provider", "words", "sent"),
    [
        ("local", "--top-p 0.8 --top-k 20 --sampling-seed 7", {"top_p": 0.8, "top_k": 20, "seed": 7}),
        ("gemini", "--model gemini-2.5-flash-lite --top-p 0.8 --top-k 20", {"topP": 0.8, "topK": 20}),
        ("gemini", "--sampling-seed 0", {"seed": 0}),
        ("openai", "--effort none --top-p 0.8", {"top_p": 0.8}),
        ("anthropic", "--model claude-haiku-4-5 --top-k 20", {"top_k": 20}),
    ],
)
def test_sampling_is_sent_in_the_providers_spelling(run, fake, provider, words, sent):
    fake.server = "vllm"
    run("--limit", 1, *words.split(), provider=provider)
    body = fake.served[0].body
    assert sent.items() <= body.get("generationConfig", body).items()


@pytest.mark.parametrize(
    ("provider", "words", "said"),
    [
        ("gemini", "--top-p 0.8", "would not heed --top-p"),
        ("openai", "--effort low --top-p 0.8", "would not heed --top-p"),
        ("anthropic", "--sampling-seed 1", "would not heed --sampling-seed"),
        ("gemini", "--patch 32 --frame-tokens 64", "Use --resolution"),
        ("gemini", "--spacing ends", "picks its own"),
        ("openai", "--spacing qwen --frames 3", "Give an even --frames"),
        ("openai", "--video-tokens 1000", "--video-tokens needs --patch"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(run, fake, provider, words, said):
    assert said in run(*words.split(), provider=provider, expect=2).err
    assert not fake.served


def test_sglang_is_not_sent_a_video_that_it_would_size_again(run, fake):
    fake.server = "sglang"
    assert "--patch needs --media frames" in run("--media", "video", "--patch", 32, provider="local", expect=2).err


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini", "local"])
def test_png_frames_and_other_labels_are_sent(run, fake, questions, tmp_path, provider):
    own = defaults(questions, tmp_path, 'media = "frames"\nimage_format = "png"\noption_label = "A."')
    (row,) = run("--limit", 1, provider=provider, benchmark=own).rows
    assert {picture.format for picture in fake.served[0].pictures} == {"PNG"}
    assert "image/jpeg" not in str(fake.served[0].body)
    assert ("\nB. " in row["prompt"], "(B)" in row["prompt"]) == (True, False)


@pytest.mark.parametrize(("switch", "cues"), [("--subtitles", "Hello."), ("--no-subtitles", "")])
def test_a_template_places_the_subtitles(run, fake, tmp_path, switch, cues):
    table = clips.write_questions(tmp_path, 1)
    (tmp_path / "0.srt").write_text("1\n00:00:00,000 --> 00:00:02,000\nHello.\n")
    clips.write_lines(table, [clips.read_lines(table)[0] | {"subtitles": "0.srt"}])
    (tmp_path / "prompt.txt").write_text("Heard: {subtitles}\n{question}\n{options}")
    run(switch, "--prompt", tmp_path / "prompt.txt", benchmark=table)
    assert fake.served[0].text.startswith(f"Heard: {cues}\n")
