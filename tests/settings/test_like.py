"""`--like`: a protocol's settings, what it leaves open, and its figure beside ours."""

import csv
import json
import re
from pathlib import Path

import pytest

from apieval.benchmarks import leaderboard
from apieval.benchmarks.spec import built_in
from apieval.errors import ApievalError
from apieval.settings import protocols
from apieval.settings.like import runs_of_report
from tests import clips
from tests.benchmarks.card import write_card
from tests.specs import resolved

QWEN = "Qwen3-VL-8B-Instruct"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Two questions in TVBench's layout. The fake's model gets one right."""
    folder = tmp_path_factory.mktemp("TVBench")
    rows = [{"video": "0.mp4", "question": f"{n}?", "candidates": ["1", "2", "3", "4"], "answer": n} for n in "12"]
    (folder / "json").mkdir()
    (folder / "json/action_count.json").write_text(json.dumps(rows))
    clips.make(folder / "video/action_count/0.mp4", 0, seconds=20)
    return folder


@pytest.fixture
def like(cli, fake, data):
    def call(name, *words, provider="local", expect=0):
        fake.server = "vllm"
        return cli("run", "--like", name, "--base-url", fake.base_url(provider), "--data", data, *words, expect=expect)

    return call


@pytest.fixture
def on_samples(cli, fake):
    """Runs a command where the samples of these benchmarks lie in their usual folders."""

    def call(names, *words, provider="local", expect=0):
        fake.server, fake.model = "vllm", lambda seen: "C"
        write_card(names)
        return cli("run", "--base-url", fake.base_url(provider), *words, expect=expect)

    return call


def settings_like(name, wanted, **given):
    return {setting: getattr(resolved(like=name, **given).asking, setting) for setting in wanted}


def test_the_shipped_files_pass_the_checks_of_a_users_own():
    files = sorted(protocols.FOLDER.glob("*.toml"))
    checked = sorted((row for path in files for row in protocols.read(path)), key=lambda row: (row.title, row.source))
    shipped = sorted(protocols.shipped(), key=lambda row: (row.title, row.source))
    assert checked == shipped
    for row, typed in zip(shipped, checked, strict=True):
        # To a cache key, 2 is not 2.0.
        assert repr(row.settings) == repr(typed.settings)
        assert row.source.startswith("https://")
        metrics = {metric.name for metric in built_in(row.benchmark).metrics}
        assert row.scores.keys() <= metrics | ({"macro", "micro", "accuracy"} if row.benchmark == "tvbench" else set())


def test_every_row_is_found_by_its_title():
    for row in protocols.shipped():
        if row.variant or not any(
            (other.benchmark, other.model) == (row.benchmark, row.model) and other.source != row.source
            for other in protocols.of_model(row.name)
        ):
            variant = {name: row.settings[name] for name in ("subtitles",) if name in row.settings}
            assert resolved(like=row.title, benchmark=row.benchmark, **variant).protocol == row


def test_the_figures_are_those_of_the_collected_scores(shared_data):
    def figures(rows):
        return sorted((row.name, row.benchmark, figure, row.source) for row in rows for figure in row.scores.values())

    with (shared_data / "published_scores.csv").open() as file:
        known = [row for row in csv.DictReader(file) if row["frames"] or row["settings"] or row["subtitles"]]
    wanted = sorted((row["model"], row["benchmark"], float(row["score"]), row["source"]) for row in known)
    assert figures(row for row in protocols.shipped() if row.source != leaderboard.ADDRESS) == wanted
    assert len(protocols.from_source(leaderboard.ADDRESS)) == 47


def test_tvbenchs_settings_keep_the_form_that_cache_keys_hold():
    assert json.dumps(settings_like("Qwen3.5-9B", ["fps", "temperature"])) == '{"fps": 2.0, "temperature": 0}'


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("gemini 3.5 flash lite", {"model": "gemini-3.5-flash-lite", "media": "video", "resolution": "high"}),
        ("GPT-6.1 Sol", {"model": "gpt-6.1-sol", "media": "frames", "resolution": "original", "effort": "medium"}),
        ("Qwen3.5-27B", {"model": "Qwen/Qwen3.5-27B", "fps": 2, "max_frames": 512, "effort": "none"}),
        ("Qwen3.5-27B Thinking", {"effort": "on", "constrain": False}),
        ("Qwen3-VL-4B", {"model": "Qwen/Qwen3-VL-4B-Instruct", "fps": 8, "max_frames": 2048, "max_pixels": 448**2}),
        ("Qwen3-VL-235B-A22B-Thinking", {"model": "Qwen/Qwen3-VL-235B-A22B-Thinking", "effort": "on"}),
        ("InternVL3.5-8B", {"model": "OpenGVLab/InternVL3_5-8B", "frames": 16, "size": "448x448", "constrain": True}),
        ("GLM-4.6V", {"max_frames": 640, "fps": None, "fps_rule": "30:6,300:2,1", "temperature": 0}),
        ("Eagle2.5-8B", {"model": None, "media": "frames", "temperature": None}),
        ("Tarsier2-7B", {"model": None, "frames": 16, "max_pixels": 460_800, "effort": None}),
        ("VideoChat3-4B", {"max_pixels": 448**2, "size": None}),
        ("Video-R1", {"max_frames": 32, "max_pixels": 200_704, "effort": "on"}),
    ],
)
def test_a_row_becomes_settings(name, wanted):
    assert settings_like(name, wanted) == wanted


@pytest.mark.parametrize(
    ("name", "given", "dropped"),
    [
        ("InternVL3.5-8B", {"fps": 1}, "frames"),
        ("InternVL3.5-8B", {"max_frames": 8}, "frames"),
        ("InternVL3.5-8B", {"max_pixels": 9000}, "size"),
        ("GLM-4.6V", {"fps": 1}, "fps_rule"),
        ("PLM-8B", {"effort": "on"}, "temperature"),
        ("Qwen3.5-27B", {"frames": 8}, "max_frames"),
        ("Video-R1", {"size": "64x64"}, "max_pixels"),
    ],
)
def test_the_users_flags_win(name, given, dropped):
    assert settings_like(name, [*given, dropped], **given) == given | {dropped: None}


@pytest.mark.parametrize(
    ("name", "given", "figure"),
    [
        (QWEN, {"benchmark": "Video-MME"}, 71.4),
        (QWEN, {"benchmark": "videomme", "frames": 32, "subtitles": True}, 71.4),
        (f"{QWEN} lmms-eval", {"benchmark": "videomme"}, 64.44),
        ("Qwen3-VL-8B", {"benchmark": "charades_sta"}, 56.0),
        (f"Qwen/{QWEN}", {}, 61.86),
        ("InternVL3.5-8B", {"benchmark": "videomme"}, 66.0),
        ("InternVL3.5-8B", {"benchmark": "videomme", "subtitles": True}, 68.6),
        ("Qwen3.5-27B", {"effort": "on"}, 74.91),
        ("Qwen3.5-9B", {"benchmark": "videomme_v2", "effort": "on", "subtitles": True}, 26.2),
        ("gemini-3.8-flash", {"benchmark": "lvbench"}, 87.1),
    ],
)
def test_the_authors_row_is_the_default_and_flags_choose_a_variant(name, given, figure):
    assert next(iter(resolved(like=name, **given).protocol.scores.values())) == figure


def test_a_report_gives_each_of_its_figures_a_run():
    assert len(runs_of_report({"like": QWEN})) == 7
    assert runs_of_report({"like": "InternVL3.5-8B"})[:3] == [
        {"benchmark": "videomme", "subtitles": False},
        {"benchmark": "videomme", "subtitles": True},
        {"benchmark": "mlvu"},
    ]


def test_published_assumed_overruled_and_unknown_settings_are_told_apart(like):
    result = like("Qwen3-VL-4B", "--fps", 1, "--timeout", 9, "--system", "Look.", "--dry-run")
    assert dict(re.findall(r"(?m)^  ([A-Za-z ,]+): (.*)$", result.err + result.out)) == {
        "published": "--provider local --max-frames 2048 --max-pixels 200704",
        "assumed": "--model Qwen/Qwen3-VL-4B-Instruct --media video",
        "apieval cannot apply": "≤80K visual tokens",
        "Source": f"{leaderboard.ADDRESS} (third party)",
        "Differs": "the prompt is apieval's own; --fps 1 stands in place of --fps 8; the source does not state "
        "--system; it lacks ≤80K visual tokens; it is not the whole benchmark",
        "Unknown, so it may differ": "whether the model thinks; the temperature; the output limit; how replies were "
        "read; what is assumed (--model Qwen/Qwen3-VL-4B-Instruct --media video)",
    }


def test_an_open_row_reaches_the_server_as_published(like, fake):
    fake.flags = {"model": "OpenGVLab/InternVL3_5-8B", "can_think": True}
    like("InternVL3.5-8B")
    seen = fake.served[0]
    assert [image.size for image in seen.pictures] == [(448, 448)] * 16
    assert (seen.rate, seen.thinks, bool(seen.constraint)) == (0.8, False, True)


def test_our_score_stands_beside_the_published_one_also_after_a_resume(like, cli, fake):
    shown = like("Gemini 3.8 Flash", "--out", "run", provider="gemini").out
    assert "Published for Gemini 3.8 Flash: macro 82.59, micro 82.3 (2 fps; native video" in shown
    assert "\n  This run: macro 50.00, micro 50.00" in shown
    published = cli("run", "--out", "run", "--json").json["published"]
    assert (published["scores"]["macro"], published["ours"]["macro"]) == (82.59, 50)
    assert published["differs"] == ["the prompt is apieval's own", "it is not the whole benchmark"]


def test_other_questions_borrow_the_settings_but_not_the_figure(cli, aimed, fake):
    result = cli("run", "--like", "GPT-6.1 Sol", *aimed(), "--limit", 1)
    assert fake.served[0].body["model"] == "gpt-6.1-sol"
    assert "published for tvbench, and only lent: " in result.err
    assert "Published" not in result.out


def test_a_known_models_result_gets_one_line(on_samples, fake):
    fake.flags = {"model": f"Qwen/{QWEN}"}
    shown = on_samples(["videomme"], "--provider", "local", "--benchmark", "videomme", "--frames", 2).out
    assert shown.splitlines()[-1] == (
        f"Published for {QWEN}: accuracy 71.4 (2 fps, at most 2,048 frames, 224K video tokens and 640 a frame). "
        f"To repeat it: apieval run --like {QWEN} --benchmark videomme"
    )


def test_a_whole_report_runs_under_one_cap_and_resumes(on_samples, cli, fake):
    Path("card.toml").write_text(
        'source = "our card"\nscores = { charades_sta = 56.0, plain = 60, told = 65 }\n'
        'settings = { provider = "openai", frames = 2 }\n[columns]\ncharades_sta = { metric = "mIoU" }\n'
        'plain = { benchmark = "videomme", settings = { subtitles = false } }\n'
        'told = { benchmark = "videomme", settings = { subtitles = true } }\n'
    )
    names, words = ["charades_sta", "videomme"], ["--like", "card.toml", "--benchmark", "published", "--out", "study"]
    on_samples(names, *words, "--max-cost", 1e-6, provider="openai", expect=3)
    assert not fake.served
    Path("card.toml").unlink()
    runs = cli("run", "--out", "study", "--max-cost", 1, "--json").json["runs"]
    assert [(run["name"], run["published"]["scores"], run["published"]["ours"]) for run in runs] == [
        ("benchmark=charades_sta", {"mIoU": 56}, {"mIoU": 0}),
        ("benchmark=videomme subtitles=False", {"accuracy": 60}, {"accuracy": 100}),
        ("benchmark=videomme subtitles=True", {"accuracy": 65}, {"accuracy": 100}),
    ]
    assert re.search(r"charades_sta +mIoU +0.00 .* mIoU 56.0\n", cli("run", "--out", "study").out)


@pytest.mark.parametrize(
    ("name", "benchmark", "model", "frames"),
    [
        ("Gemini 3 Pro", "videommmu", "gemini-3-pro-preview", 32),
        ("Gemini 3.8 Flash", "lvbench", "gemini-3.8-flash", 1024),
    ],
)
def test_geminis_published_settings_reach_the_server(cli, fake, name, benchmark, model, frames):
    write_card([benchmark])
    if benchmark == "lvbench":
        clips.make(next(Path().rglob("-aB.mp4")), seconds=550, rate=2)
    fake.model = lambda seen: "B"
    words = ["--like", name, "--benchmark", "published", "--base-url", fake.base_url("gemini"), "--json"]
    (run,) = cli("run", *words).json["runs"]
    assert (run["benchmark"], run["model"], run["finished"]) == (benchmark, model, True)
    assert {len(seen.pictures) for seen in fake.served} == {frames}
    assert fake.served[0].body["generationConfig"]["mediaResolution"] == "MEDIA_RESOLUTION_HIGH"


def test_a_users_protocol_may_leave_the_model_and_the_benchmark_open(tmp_path):
    Path("prompt.txt").write_text("{question} {options}")
    Path("mine.toml").write_text('[settings]\nMax-Frames = 64\nparser = "strict"\nprompt = "prompt.txt"')
    spec = resolved(like="mine.toml", model="gemini-3.8-flash", benchmark="mlvu")
    assert (spec.asking.provider, spec.asking.max_frames, spec.marking.parser) == ("gemini", 64, "strict")
    assert spec.inputs.prompt == Path("prompt.txt").resolve()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        *(
            (f"settings.{line}", f"may not set `{line.split()[0]}`")
            for line in ['base_url = "http://127.0.0.1:9"', 'key_env = "HOME"', "serve = true", 'engine_args = "-x"']
        ),
        *((f"assumed.{name} = 1", f"may not set `{name}`") for name in ["max_cost", "yes", "trust_server", "price"]),
        ('settings.prompt = "../notes.txt"', "in the protocol's own folder"),
        ('settings.model = "--config=x"', "is not the name of a model"),
        ("settings.fsp = 2", "There is no setting `fsp`"),
        ("settings.fps = 0", "mine.toml: --fps 0"),
        ("frames = 2", "`frames` is not a key"),
        ("scores = 71.4", "give `scores` by benchmark"),
        ('scores.tvbench = "high"', "`scores`"),
        ("rows = 1", "each row as [[rows]]"),
        ('[[rows]]\nname = "a"\n[[rows]]\nname = "b"', "has rows for a, b. Choose one with --model"),
    ],
)
def test_a_bad_protocol_is_refused(text, said):
    Path("mine.toml").write_text(text)
    with pytest.raises(ApievalError, match=re.escape(said)):
        resolved(like="mine.toml")


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"like": "Gemini 3.9 Flash"}, "Did you mean 'Gemini 3.8 Flash'"),
        ({"like": "PLM-8B", "benchmark": "vector"}, "no published settings for vector. It has them for tvbench"),
        ({"like": "Qwen3-VL-2B-Instruct"}, "It has them for mvbench, videomme"),
    ],
)
def test_a_wrong_name_or_benchmark_is_refused(given, said):
    with pytest.raises(ApievalError, match=said):
        resolved(**given)
