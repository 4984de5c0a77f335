"""However people save an annotation file, it reads as the clean one does or says what is wrong."""

import json
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apieval import files
from apieval.benchmarks import load as loading
from apieval.errors import ApievalError
from tests import clips
from tests.specs import VECTOR_FILES

CHOICE = {
    "video": "a.mp4",
    "question": "Café?",
    "candidates": ["20", "30", "five"],
    "answer": "30",
    "start": 1,
    "end": 2.5,
}
VECTOR = {"combination_id": 7, "videos": ["a.mp4", "b.mp4", "c.mp4"], "class_order": ["x", "y", "z"], "answer": 2}
KINDS = {
    "questions.jsonl": ("questions.jsonl", [CHOICE, CHOICE | {"answer": "five"}]),
    "tvbench": ("json/action_count.json", [CHOICE, CHOICE | {"answer": "five"}]),
    "vector": ("kinetics_jsonl/task4/{}", [VECTOR, VECTOR | {"combination_id": 8}]),
}


def load(kind, content, folder=Path()):
    task4 = next(name for name in VECTOR_FILES if name.startswith("task4")).partition("/")[2]
    path = folder / KINDS[kind][0].format(task4)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return loading.load(str(path)) if "." in kind else loading.load(kind, folder)


def as_lines(rows, **options):
    return "".join(json.dumps(row, **options) + "\n" for row in rows)


def retyped(value):
    if isinstance(value, list):
        return list(map(retyped, value))
    if isinstance(value, str):
        return float(value) if value.isdigit() else f" {value} "
    return str(value) if isinstance(value, int | float) and not math.isnan(value) else value


RESPELT = {
    "upper-case names": lambda row: {name.upper(): value for name, value in row.items()},
    "padded names": lambda row: {f" {name} ": value for name, value in row.items()},
    "numbers and text swapped": lambda row: {name: retyped(value) for name, value in row.items()},
    "answer in capitals": lambda row: {
        n: v.upper() if n.lower() == "answer" and v == "five" else v for n, v in row.items()
    },
    "more columns": lambda row: row | {"notes": {"by": "me"}, "task": None, "id": float("nan")},
    "other order": lambda row: dict(reversed(row.items())),
}


@pytest.mark.parametrize("kind", KINDS)
@given(
    respelt=st.lists(st.sampled_from(sorted(RESPELT)), unique=True),
    layout=st.sampled_from(["lines", "array", "indented lines"]),
    ascii_only=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n", " \t\n"]),
    bom=st.sampled_from(["", "\ufeff"]),
)
def test_any_usual_way_of_saving_reads_the_same(tmp_path_factory, kind, respelt, layout, ascii_only, newline, bom):
    folder, rows = tmp_path_factory.getbasetemp() / "saved", KINDS[kind][1]
    clean = load(kind, as_lines(rows), folder)
    for name in respelt:
        rows = list(map(RESPELT[name], rows))
    options = {"ensure_ascii": ascii_only, "indent": None if layout == "lines" else 2}
    text = json.dumps(rows, **options) if layout == "array" else as_lines(rows, **options)
    saved = load(kind, bom + text.replace("\n", newline), folder)
    assert (saved.questions, saved.annotations_sha256, saved.problems) == (
        clean.questions,
        clean.annotations_sha256,
        [],
    )
    assert len(clean.questions) == 2


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data(), value=anything)
def test_any_value_in_any_field_is_read_or_named(tmp_path_factory, kind, data, value):
    row = KINDS[kind][1][0]
    content = as_lines([row | {data.draw(st.sampled_from([*row, "id", "task"])): value}])
    loaded = load(kind, content, tmp_path_factory.getbasetemp() / "odd")
    assert len(loaded.questions) + len(loaded.problems) == 1
    assert all(problem.example.startswith("line 1: ") for problem in loaded.problems)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (as_lines([CHOICE | {"answer": "B"}]), "not its letter or position"),
        (as_lines([CHOICE, CHOICE | {"answer": 1}]), 'line 2: `answer` "1" is not one of the candidates'),
        (as_lines([CHOICE | {"start": "1,500"}]), "`start` must be seconds"),
        (as_lines([CHOICE | {"end": 0.5}]), "must come after `start`"),
        (as_lines([CHOICE | {"start": 5, "end": 6}]), "a.mp4 lasts 2.00 s"),
        (as_lines([CHOICE | {"id": 1}, CHOICE | {"id": "1"}]), 'the id "1" is used twice'),
        (as_lines([CHOICE | {"candidates": "2, 3"}]), "`candidates` must be a list"),
        (as_lines([CHOICE | {"video": ["a.mp4", "a.mp4"]}]), "cannot go with several videos"),
        (as_lines([CHOICE | {"video": "b.mp4"}]), "b.mp4"),
        (as_lines([CHOICE])[:-2] + ', "answer": "2"}', "gives `answer` twice"),
        (as_lines([CHOICE, CHOICE])[:-9], "line 2, column"),
        (as_lines([CHOICE | {"end": 3000}]), "ends at 3000 s, and a.mp4 lasts 2.00 s"),
        (as_lines([{"video": "a.mp4", "question": "When?", "answer": [120, 340]}]), "runs from 120 to 340 s"),
        (as_lines([{"video": "a.mp4", "question": "When?", "answer": [1, 340]}]), "runs from 1 to 340 s"),
        ("video,question\na.mp4,Which?", "one JSON object a line"),
        ("[" * 100_000, "nested too deeply"),
        ("\n", "holds no questions"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) and value[0] not in "{[" else "",
)
def test_what_is_ambiguous_or_wrong_is_named(run, fake, content, said):
    clips.make(Path("a.mp4"))
    Path("mine.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert said in run(benchmark="mine.jsonl", provider="anthropic", expect=2).err
    assert not fake.arrived


def test_a_misspelt_optional_field_is_pointed_out():
    row = {"start_time" if name == "start" else name: value for name, value in CHOICE.items()}
    assert "If you mean `start`" in load("questions.jsonl", as_lines([row])).warnings[0]


def test_a_huge_file_is_refused_unread():
    with Path("huge.jsonl").open("wb") as file:
        file.truncate(files.LARGEST_INPUT_BYTES + 1)
    with pytest.raises(ApievalError, match="larger than 256 MB"):
        loading.load("huge.jsonl")


def test_a_name_that_the_terminal_cannot_show_is_spelt_out(spawn, monkeypatch):
    clips.make(Path("a.mp4"))
    Path("mine.jsonl").write_text(as_lines([CHOICE | {"task": "café"}]), encoding="utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    checking = spawn("data", "check", "mine.jsonl")
    assert "caf\\xe9" in checking.communicate()[0]
    assert checking.returncode == 0
