"""A benchmark's TOML file, from a user or a plug-in, and the prompts and examples that go with it."""

from pathlib import Path

import pytest

from apieval.benchmarks import prompts, spec, spec_check
from apieval.benchmarks.examples import read_examples
from apieval.benchmarks.load import load
from apieval.core.question import describe
from apieval.errors import ApievalError
from tests.benchmarks.sheets import save

HEADER = ["Clip", "question", "A", "B", "answer", "Room", "task"]
ROWS = [["a", "What?", "x", "y", "B", "hall", "pick"], ["b", "How far?", None, None, 10, "yard", "measure"]]
START = 'annotations = "q.csv"\nanswers = "letter"\ncolumns = { video = "Clip", candidates = ["A", "B"] }\n'


def described(text, start=START):
    save("lab/q.csv", HEADER, ROWS)
    Path("lab/mine.toml").write_text(start + text)
    benchmark = load("lab/mine.toml")
    if benchmark.problems:
        raise ApievalError(describe(benchmark.problems))
    return benchmark


def test_a_description_gives_names_marking_prompts_and_defaults():
    benchmark = described("""
        video_name = "{room}/{video}.mp4"
        id = "{room}-{index}"
        marking = { tolerance = "10%", twins = false }
        defaults = { frames = "8", examples = "shots.csv", spacing = "ends" }
        prompts = { pick = "In the {Room}: {question} {options}" }
    """)
    first, second = benchmark.questions
    assert (benchmark.name, first.id, first.video, first.gold) == ("mine", "hall-0", "hall/a.mp4", "B")
    assert (first.marking, second.marking) == ({"twins": False}, {"tolerance": "10%"})
    assert benchmark.defaults == {"frames": 8, "examples": str(Path("lab/shots.csv").absolute()), "spacing": "ends"}
    assert (
        prompts.render(prompts.template_for(first, benchmark.templates, {}), first) == "In the hall: What? (A) x\n(B) y"
    )
    assert second.template == "number"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('metric = [{ name = "m" }]', "`metric` is not a key; did you mean `metrics`"),
        (
            'metrics = [{ name = "m", mean_ovr = "room" }]',
            "`metrics.0.mean_ovr` is not a key; did you mean `mean_over`",
        ),
        ("tasks.pick.cont = 3", "`tasks.pick.cont` is not a key; did you mean `count`"),
        ('tags = "Room"', "`tags`: "),
        ('tags = ["Rom"]', "no column `Rom`"),
        ('kind = "numeric"', "`kind` must be one of"),
        ("marking = { tolerence = 1 }", "`marking.tolerence` is not one of"),
        ('marking = { tolerance = "some" }', "line 3: `marking.tolerance` must be a number"),
        ("defaults = { frames = 0 }", "`defaults`: --frames 0"),
        ('defaults = { base_url = "x" }', "`defaults.base_url` is not one of the settings"),
        ('prompts = { choise = "{question}" }', "prompts.choise"),
        ('tasks.pik.kind = "text"', "tasks.pik"),
        ('metrics = [{ name = "m", mean_over = "rom" }]', "the metric m"),
        ('metrics = [{ name = "m", of = "iou" }]', "the metric m"),
        ('metrics = [{ name = "m", mean_over = "room", weights = { hal = 2 } }]', "the metric m"),
        ('sheet = "S"', "no sheet or key S"),
        ("subtitles.rule = 'blocks'", "`subtitles.rule` must be one of block, whole, interleaved"),
        ("source = { host = 'github' }", "`source.repository` is missing"),
        ('prompts = { pick = "{question}" }', "`prompts.pick` has no {options}"),
        ("tags = [", "not valid TOML"),
    ],
)
def test_a_mistake_in_a_description_is_named(text, said):
    with pytest.raises(ApievalError, match=said):
        described(text)


@pytest.mark.parametrize("name", spec.BUILT_IN)
def test_the_built_in_descriptions_pass_the_same_checks(name):
    assert spec_check.checked(spec.built_in(name), spec.BUILT_IN[name]) == spec.built_in(name)


def test_an_installed_package_adds_a_benchmark(monkeypatch):
    described('tags = ["Room"]')
    Path("lab/lab_bench.py").write_text("from pathlib import Path\nFILE = Path(__file__).with_name('mine.toml')")
    (info := Path("lab/lab_bench-1.dist-info")).mkdir()
    (info / "METADATA").write_text("Name: lab-bench\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[apieval.benchmarks]\nkitchen = lab_bench:FILE\nbroken = lab_bench:GONE\n")
    monkeypatch.syspath_prepend("lab")
    benchmark = load("Kitchen")
    assert (benchmark.name, [q.tags["Room"] for q in benchmark.questions]) == ("kitchen", ["hall", "yard"])
    with pytest.raises(ApievalError, match="plug-in for the benchmark broken is broken"):
        load("broken")
    with pytest.raises(ApievalError, match=r"not a built-in benchmark.*\n.* broken, kitchen\."):
        load("kitchn")


def test_a_template_cannot_show_the_answer_and_names_what_it_can():
    said = r"uses \{answer\}, which has no value here. It may use \{task\}, \{subtitles\}, \{room\}"
    with pytest.raises(ApievalError, match=said):
        prompts.render("{answer}", described("").questions[0])


@pytest.mark.parametrize(
    ("template", "said"),
    [
        ("{question}\nAnswer with a letter.", "has no {options}"),
        ("{options}\nAnswer with a letter.", "has no {question}"),
        ("{question}\n{options}\n{option0}", "uses {option0}, which has no value"),
    ],
)
def test_a_template_that_would_not_show_the_question_is_refused(template, said):
    benchmark = described("")
    question = benchmark.questions[0]
    with pytest.raises(ApievalError) as error:
        prompts.render(prompts.template_for(question, benchmark.templates, {"*": template}), question)
    assert said in str(error.value)
    assert prompts.template_for(question, benchmark.templates, {"*": "{question} x or y?"}) == "{question} x or y?"


def test_a_template_is_sent_as_it_is_written():
    Path("p.toml").write_text('"*" = " {question}\\n"')
    Path("p.txt").write_text(" {question}\n\n")
    assert prompts.read_templates(Path("p.toml")) == prompts.read_templates(Path("p.txt")) == {"*": " {question}\n"}
    assert described('prompts = "{question}{options}\\n"').templates["*"] == "{question}{options}\n"


@pytest.mark.parametrize("name", spec.BUILT_IN)
def test_a_benchmark_answers_to_the_title_that_is_printed_for_it(name):
    assert spec.described(spec.built_in(name).title).name == name


@pytest.mark.parametrize("name", ["lvbench2", "mmbench"])
def test_another_benchmark_is_not_taken_for_a_misspelling(name):
    with pytest.raises(ApievalError, match=r"is not a built-in benchmark or an existing question file\.\n.*TOML file"):
        load(name)


def test_a_lone_surrogate_in_a_prompt_file_is_refused():
    Path("p.json").write_text('{"*": "\\ud800 {question}"}')
    with pytest.raises(ApievalError, match=r"p\.json: .* broken character"):
        prompts.read_templates(Path("p.json"))


def test_examples_are_worded_as_the_benchmark_words_its_questions():
    benchmark = described('prompts = { pick = "Pick: {question} {options}", span = "{question}" }')
    rows = [
        ["Say hi", "hi", None, None, None],
        [None, None, "Which?", '["x", "y"]', "y"],
        [None, None, "When?", None, "[2, 8.5]"],
    ]
    path = save("shots.xlsx", ["Prompt", "Reply", "question", "candidates", "answer"], rows)
    assert read_examples(path, benchmark) == [
        ["Say hi", "hi"],
        ["Pick: Which? (A) x\n(B) y", "B"],
        ["When?", "2 - 8.5"],
    ]
    assert read_examples(path, benchmark, {"*": "{question} {options}"})[1] == ["Which? (A) x\n(B) y", "B"]


@pytest.mark.parametrize(
    ("header", "said"), [(["prompt", "answer"], "line 2: `reply` is missing"), (["video", "reply"], "text only")]
)
def test_bad_examples_are_named(header, said):
    with pytest.raises(ApievalError, match=said):
        read_examples(save("shots.csv", header, [["x", "y"]]), described(""))
