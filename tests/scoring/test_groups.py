"""Questions that are scored together, and tags with several values."""

import random
from collections import Counter
from pathlib import Path

import pytest

from apieval.benchmarks.load import load
from apieval.core.groups import REDUCERS
from apieval.core.question import describe
from apieval.core.spec import RunSpec
from apieval.errors import ApievalError
from apieval.run.plan.selection import select
from tests import clips

METRICS = """
metrics = [
    { name = "pairs", group = "pair", reduce = "all" },
    { name = "either", group = "pair", reduce = "any" },
    { name = "warm", where = { colours = "red" } },
]
"""


def row_of(number, pair, **more):
    colours = ["red", "blue"] if pair % 2 else ["Blue"]
    facts = {"id": f"q{number}", "video": f"{number}.mp4", "pair": pair, "side": number % 2, "colours": colours}
    return facts | {"question": "Which?", "candidates": list("wxyz"), "answer": "wxyz"[number % 4]} | more


def describe_as(rows, metrics=METRICS, videos="."):
    clips.write_lines(Path("q.jsonl"), rows)
    Path("b.toml").write_text(f'annotations = "q.jsonl"\nvideo_folder = "{videos}"\n{metrics}')
    return "b.toml"


@pytest.fixture
def ask(run, fake, questions):
    """Six pairs, each over two videos. The model misses one question of the first four pairs."""
    benchmark = describe_as([row_of(number, number // 2) for number in range(12)], videos=questions.parent)
    fake.model = lambda seen: "ABCD"[(seen.codes[0].clip + (seen.codes[0].clip in (0, 3, 4, 7))) % 4]
    return lambda *words, **options: run("--frames", "1", *words, benchmark=benchmark, **options)


def ids(result):
    return sorted(int(row["id"][1:]) for row in result.rows)


def test_every_command_scores_whole_groups(ask, cli, fake):
    result = ask()
    scores = {name: found["value"] for name, found in result.json["metrics"].items()}
    assert scores == {"pairs": 33.33, "either": 100, "warm": 66.67, "macro": 66.67, "micro": 66.67}
    by_tag = result.json["by_tag"]
    assert {value: found["groups"] for value, found in by_tag["colours"].items()} == {"Blue": 6, "red": 3}
    assert by_tag["colours"]["red"]["value"] == 33.33
    assert by_tag["side"]["0"]["value"] == 66.67
    assert "counts in each" in cli("score", result.folder, "--by", "colours").out
    assert "33.3" in cli("table", result.folder, "--by", "colours").out
    assert "side parts its groups" in cli("table", result.folder, "--by", "side").out

    fake.model = lambda seen: "ABCD"[seen.codes[0].clip % 4]
    better = ask("--temperature", "1", "--effort", "none", "--against", result.folder)
    assert (better.json["against"]["difference"], better.json["against"]["questions"]) == (66.67, 12)
    paired = cli("compare", result.folder, better.folder, "--json").json["headline"]
    assert (paired["a"], paired["b"], paired["questions"]) == (33.33, 100, 12)


def test_an_estimate_is_of_whole_groups(ask):
    result = ask("--limit", "3")
    found = result.json["estimate"]
    assert (found["questions"], found["of"], found["headline"]["value"]) == (4, 12, result.json["headline"]["value"])
    assert found["headline"]["high"] - found["headline"]["low"] > 50


def test_a_group_is_scored_repeat_by_repeat(ask, fake):
    """Each question is right once, but never in the same repeat as its partner."""
    asked = Counter()

    def model(seen):
        asked[clip := seen.codes[0].clip] += 1
        return "ABCD"[(clip + (asked[clip] + clip) % 2) % 4]

    fake.model = model
    ask("--limit", "2")
    metrics = ask("--limit", "2", "--repeats", "2").json["metrics"]
    assert [metrics[name]["value"] for name in ("pairs", "either", "micro")] == [0, 100, 50]


def test_where_is_kept_by_shards_a_resume_and_a_cassette(ask, cli, fake):
    shards = [ask("--where", "Colours=RED", "--shard", f"{index}/2").folder for index in range(2)]
    cli("merge", *shards, "--out", "whole")
    merged = cli("score", "whole", "--json").json
    assert (merged["headline"]["value"], merged["estimate"], merged["complete"]) == (33.33, None, False)
    other = ask("--where", "colours=blue", "--shard", "1/2", "--out", "other").folder
    assert "--where" in cli("merge", shards[0], other, "--out", "mixed", expect=2).err

    result = ask("--where", "colours=red", "--where", "side=0", "--record", "tape.jsonl", "--out", "one")
    assert ids(result) == [2, 3, 6, 7, 10, 11]
    assert ids(cli("run", "--out", "one", "--json")) == ids(result)
    assert ids(cli("run", "--replay", "tape.jsonl", "--benchmark", "b.toml", "--json")) == ids(result)


@pytest.mark.parametrize("fault", ["missing", "undecodable"])
def test_a_video_that_is_skipped_takes_its_group(run, fault):
    for number in range(3):
        clips.make(Path(f"{number}.mp4"), number)
    if fault == "undecodable":
        Path("3.mp4").write_text("no video")
    benchmark = describe_as([row_of(number, number // 2) for number in range(4)])
    assert ids(run("--skip-missing", "--frames", "1", benchmark=benchmark)) == [0, 1]


@pytest.mark.parametrize("seed", range(10))
def test_no_selection_parts_a_group(seed):
    dice = random.Random(seed)
    rows = [
        row_of(n, dice.randrange(25), video=f"{dice.randrange(200)}.mp4", task=dice.choice("ab")) for n in range(60)
    ]
    benchmark, limit = load(describe_as(rows)), dice.randrange(1, 40)
    sizes = Counter(str(one["pair"]) for one in rows)
    spec = RunSpec().changed(seed=seed, limit=limit, task=dice.choice([[], ["a"]]))
    shards = [select(benchmark, spec.changed(shard=f"{index}/3"), lambda q: q.id != "q0") for index in range(3)]
    for shard in shards:
        assert Counter(question.tags["pair"] for question in shard.values()).items() <= sizes.items()
    assert limit <= sum(map(len, shards)) < limit + max(sizes.values())


@pytest.mark.parametrize(
    ("where", "said"), [("color=red", "have the tags task, pair, side, colours"), ("colours=green", "are Blue, red")]
)
def test_a_condition_that_matches_nothing_is_refused(where, said):
    benchmark = load(describe_as([row_of(number, number // 2) for number in range(4)]))
    with pytest.raises(ApievalError, match=said):
        select(benchmark, RunSpec().changed(where=[where]), bool)


def test_questions_that_a_metric_cannot_score_are_named():
    assert "a value of `pair`" in describe(load(describe_as([row_of(0, 1), row_of(1, 1) | {"pair": None}])).problems)
    by_colour = 'metrics = [{ name = "m", mean_over = "colours" }]'
    assert "one value of `colours`" in describe(load(describe_as([row_of(0, 1)], by_colour)).problems)
    with pytest.raises(ApievalError, match="needs a `group`"):
        load(describe_as([row_of(0, 1)], 'metrics = [{ name = "m", reduce = "all" }]'))


def test_the_rules_for_a_group():
    found = {name: REDUCERS[name]([1, 0, 1, 1], "[1,[2,3],4]") for name in REDUCERS}
    assert found == {"mean": 0.75, "all": 0, "any": 1, "vote": 1, "videomme_v2": 4 / 12}
    assert REDUCERS["vote"]([1, 0], "") == 0
