import json
import re
from collections import Counter
from pathlib import PurePosixPath

import pytest

from apieval.answers.marking import KINDS, mark
from apieval.benchmarks import prompts
from apieval.benchmarks.load import load
from apieval.run.ask.pending import question_fields
from tests import clips
from tests.seeds import long
from tests.specs import VECTOR, VECTOR_FILES

SIZES = [(64, 48), (96, 48), (48, 64), (80, 80)]


@pytest.fixture(scope="module")
def real(shared_data):
    return load("vector", shared_data / "vector")


def as_row(question, reply):
    return question_fields(question) | {
        "status": "answered",
        "reply": reply,
    }


def test_gold_answers_equal_the_authors(real, shared_data):
    theirs = json.loads((shared_data / "vector/gold.json").read_text())
    wanted = {
        f"{task}/{name}": gold if isinstance(gold, list) else [gold]
        for task in theirs
        for name, gold in theirs[task].items()
    }
    assert {question.id: question.gold for question in real.questions} == wanted
    assert (len(wanted), real.revision, real.count_warning()) == (4800, VECTOR.source.revision, None)


@pytest.mark.parametrize("parser", ["standard", "strict"])
def test_metrics_equal_the_authors(real, shared_data, parser):
    questions = {question.id: question for question in real.questions}
    for case in clips.read_lines(shared_data / "vector/metric_cases.jsonl"):
        marked = mark(as_row(questions[f"{case['file']}/{case['combination_id']}"], case["reply"]), parser)
        assert [marked.correct, *marked.extras.values()] == pytest.approx(
            [case[name] for name in ("em", "pm", "lm", "om")], abs=1e-4
        )


def test_chance_equals_the_papers(real):
    sums = Counter()
    for question in real.questions:
        sums[question.task] += KINDS[question.kind].chance(as_row(question, "")) / 3
    wanted = {"sub_sequence_ordering_L1": 3.66, "sub_sequence_ordering_L2": 1.81, "triple_event_detection_L2": 0.30}
    assert {task: round(sums[task], 2) for task in wanted} == wanted
    assert round(sums["full_sequence_ordering_L1"], 4) == 0.0009


def test_prompts_hint_at_no_answer(real):
    for question in real.questions[::150]:
        text = prompts.render(real.templates[question.template], question)
        assert "[" not in text
        assert ("(T) " in text) == (question.kind == "sequence")
        told_the_count = f"is {len(question.segments)} clips" in text
        assert told_the_count == (question.template in ("task1", "task3"))


def synthetic_rows():
    names = [f"action {letter.lower() * 3}" for letter in "ABCDEFGHIJKLMNOPQRST"]
    for file in map(PurePosixPath, VECTOR_FILES):
        rows = []
        for n in range(2):
            order = [names[(3 * index + n) % 20] for index in range(4 * int(file.stem[-1]))]
            if file.parent.name == "task5":
                order = [names[index % 2] for index in range(6 + 2 * n)]
                order.insert(2 + n, names[9])
            row = {"combination_id": f"c{n}", "class_order": order, "task_subset": names, "answer": 3 + n}
            row |= {
                "videos": [f"-{name[-3:]}_{index}.mp4" for index, name in enumerate(order)],
                "answer_cls": order[2 + n],
            }
            row |= {"niah_locs": [4, 1], "specified_actions": [order[3], order[0]], "qaction1": n, "qaction2": 3}
            if file.parent.name == "task2":
                letters = dict(zip(names, "ABCDEFGHIJKLMNOPQRST", strict=True))
                row |= {
                    "class_order": [letters[name] for name in order],
                    "task_subset": {v: k for k, v in letters.items()},
                }
            rows.append(row)
        yield file, rows


class Kinetics:
    """Drawn clips for some VECTOR rows, and a model that answers from their pixels and the prompt's words."""

    def __init__(self, folder, files):
        self.folder, self.classes, self.odd = folder, [], {}
        numbers = {}
        for file, rows in files:
            clips.write_lines(folder / "kinetics_jsonl" / file, rows)
            for row in rows:
                subset = row["task_subset"]
                for video, name in zip(row["videos"], row["class_order"], strict=True):
                    if video not in numbers:
                        numbers[video] = number = len(self.classes)
                        self.classes.append(subset[name] if isinstance(subset, dict) else name)
                        place = folder / "k700-2020/val" / self.classes[-1] / video
                        clips.make(place, number, 1 + number % 2, rate=(10, 12, 25)[number % 3], size=SIZES[number % 4])
                if file.parent.name == "task4":
                    self.odd[frozenset(numbers[video] for video in row["videos"])] = row["answer_cls"]

    def answer(self, seen, reverse=False):
        shown = list(dict.fromkeys(code.clip for code in seen.codes))
        order = [self.classes[clip] for clip in shown][:: -1 if reverse else 1]
        letters = {name: letter for letter, name in re.findall(r"(?m)^\(([A-T])\) (.*)$", seen.text)}
        named = re.findall(r'"(.*?)"', seen.text)
        if letters:
            between = order[order.index(named[0]) + 1 : order.index(named[1])] if named else order
            return " -> ".join(letters[name] for name in between)
        if named:
            return str([order.index(name) + 1 for name in named])
        odd = self.odd[frozenset(shown)] if "category" in seen.text else min(order, key=order.count)
        return f"Of the {len(order)} clips, it is clip {order.index(odd) + 1}."


@pytest.fixture(scope="module")
def synthetic(tmp_path_factory):
    return Kinetics(tmp_path_factory.mktemp("synthetic"), synthetic_rows())


@pytest.fixture(scope="module")
def sample(shared_data, tmp_path_factory):
    root = shared_data / "vector/kinetics_jsonl"
    files = [(PurePosixPath(name), clips.read_lines(root / name)[::150]) for name in VECTOR_FILES]
    return Kinetics(tmp_path_factory.mktemp("sample"), files)


@pytest.mark.parametrize(
    ("data", "provider", "server", "media"),
    [
        ("synthetic", "gemini", None, []),
        long("sample", "gemini", None, []),
        long("sample", "gemini", None, ["--media", "video"]),
        ("synthetic", "openai", None, []),
        long("synthetic", "anthropic", None, []),
        ("synthetic", "local", "vllm", ["--media", "video"]),
        long("synthetic", "local", "sglang", ["--media", "video"]),
    ],
)
def test_a_model_that_reads_the_frames_scores_100(request, run, fake, data, provider, server, media):
    kinetics = request.getfixturevalue(data)
    fake.model, fake.server, fake.flags = kinetics.answer, server, {"video": {"fps": 1000}}
    result = run("--data", kinetics.folder, *media, provider=provider, benchmark="vector")
    assert [task["em"] for task in result.json["tasks"].values()] == [100] * 16
    for seen in fake.served:
        counts = list(Counter(code.clip for code in seen.codes).values())
        assert (sum(counts), counts) == (32, sorted(counts, reverse=True))
        assert counts[0] - counts[-1] <= 1
        assert len(seen.texts) == 1
        assert (len({image.size for image in seen.pictures}) == 1) == bool(media)


@pytest.mark.parametrize("data", [long("sample"), "synthetic"])
def test_a_model_that_reverses_the_order_has_om_100_and_em_0(request, run, cli, fake, data):
    kinetics = request.getfixturevalue(data)
    fake.model = lambda seen: kinetics.answer(seen, reverse=True)
    result = run("--data", kinetics.folder, "--task", 1, benchmark="vector")
    assert [(task["em"], task["om"]) for task in result.json["tasks"].values()] == [(0, 100)] * 2
    table = cli("score", result.folder).out
    assert re.search(r"L1 EM.*chance.*L2 EM", table)
    assert "Mean EM over files (ours)" in table


def test_the_strict_parser_follows_the_authors(run, cli, fake, synthetic):
    fake.model = synthetic.answer
    folder = run(
        "--data", synthetic.folder, "--task", "task3,single_anomaly", "--level", "L2", benchmark="vector"
    ).folder
    strict = cli("score", folder, "--parser", "strict", "--json").json
    assert {task: score["em"] for task, score in strict["tasks"].items()} == {
        **{f"{count}_event_detection_L2": 100 for count in ("double", "single", "triple")},
        "single_anomaly_L2": 0,
    }
    assert strict["parser_disagreements"] == 2


def test_clips_are_found_in_any_layout_and_labels_mark_no_boundary(run, fake, synthetic, tmp_path):
    (tmp_path / "kinetics-dataset").mkdir()
    (tmp_path / "kinetics-dataset/kinetics_jsonl").symlink_to(synthetic.folder / "kinetics_jsonl")
    assert "k700_2020_val_path.txt" in run(benchmark="vector", expect=2).err
    (tmp_path / "flat").mkdir()
    for path in synthetic.folder.rglob("*.mp4"):
        (tmp_path / "flat" / path.name).symlink_to(path)
    run("--videos", "flat", "--limit", 1, "--timestamps", benchmark="vector")
    labels = [float(text.split()[0]) for text in fake.served[0].texts[:-1]]
    steps = [later - earlier for earlier, later in zip(labels, labels[1:], strict=False)]  # noqa: RUF007
    assert max(steps) - min(steps) < 0.021
