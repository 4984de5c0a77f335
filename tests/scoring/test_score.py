"""What `score`, `compare` and `submission` write."""

import csv
import io
import json
import shutil
from pathlib import Path

import pytest

from tests import clips
from tests.fake.core import Said, error
from tests.specs import TVBENCH_COUNTS

HOSTILE = "=1+1 <script>\x1b[2J|_x_ \\input{x}"


def test_the_table_and_its_forms_agree(run, cli):
    folder = run(provider="anthropic").folder
    assert ["micro", "8/12", "66.67"] in [line.split()[:3] for line in cli("score", folder).out.splitlines()]
    rows = list(csv.DictReader(io.StringIO(cli("score", folder, "--format", "csv").out)))
    assert [(row["task"], row["accuracy"], row["chance"]) for row in rows] == [
        (name, "66.67", "25.00") for name in ("one", "two", "macro", "micro")
    ]
    assert "| micro | 8/12 | 66.67 |" in cli("score", folder, "--format", "markdown").out
    assert "micro & 8/12 & 66.67 &" in cli("score", folder, "--format", "latex").out


def test_other_peoples_text_stays_text(run, cli, fake, tmp_path):
    questions = clips.write_questions(tmp_path / "mine", 2, tasks=[HOSTILE])
    fake.model = lambda seen: Said(HOSTILE, model=HOSTILE)
    fake.fault = lambda seen: error(400, HOSTILE) if len(fake.arrived) == 1 else None
    results = [run(provider="anthropic", benchmark=questions, expect=status) for status in (3, 0)]
    folder = results[1].folder
    forms = {form: cli("score", folder, "--format", form) for form in ("table", "csv", "markdown", "latex")}
    for shown in [*results, *forms.values(), cli("compare", folder, folder)]:
        assert "\x1b" not in shown.out + shown.err
        assert "script" in shown.out + shown.err
    cells = [cell for row in csv.reader(io.StringIO(forms["csv"].out)) for cell in row]
    assert [cell for cell in cells if cell.startswith("=")] == []
    assert r"\<script\>\\x1b\[2J\|\_x\_" in forms["markdown"].out
    assert r"\textbackslash{}input\{x\}" in forms["latex"].out


def test_a_score_needs_only_the_folder_and_reads_replies_afresh(run, cli):
    folder = shutil.copytree(run(provider="anthropic").folder, Path("moved"))
    rows = clips.read_lines(folder / "ledger.jsonl")
    clips.write_lines(folder / "ledger.jsonl", [row | {"reply": f"It is ({row['gold']})."} for row in rows])
    assert cli("score", folder, "--json").json["macro"] == 100


def test_compare_names_settings_flips_and_other_data(run, cli, fake, questions, tmp_path):
    a = run(provider="anthropic").folder
    fake.model = lambda seen: "ABCD"[(seen.codes[0].clip + (seen.codes[0].clip == 0)) % 4]
    b = run("--effort", "high", provider="anthropic").folder
    found = cli("compare", a, b, "--json").json
    assert (found["flipped"]["only_a"], sorted(found["flipped"]["only_b"])) == (["q0"], ["q11", "q2", "q5", "q8"])
    for mean in ("macro", "micro"):
        assert found[mean]["low"] < found[mean]["difference"] == 25 < found[mean]["high"]
        # Of the 32 ways in which five questions can flip, 12 are as lopsided as four against one.
        assert found[mean]["p_value"] == pytest.approx(0.375)
    assert "effort: None in A, high in B" in cli("compare", a, b).out
    edited = shutil.copytree(questions.parent, tmp_path / "edited") / questions.name
    edited.write_text(edited.read_text().replace("Question 4", "Query 4"))
    other = cli("compare", a, run(provider="anthropic", benchmark=edited).folder, "--json")
    assert ("The data differ" in other.err, other.json["micro"]["questions"]) == (True, 11)


REPLIES = [(f"q{n}", f'Well, "{n}":\nAnswer: {"ABCD"[n % 4] if n < 9 else "none"}') for n in range(12)]


def as_csv(delimiter):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows([("ID", "Reply"), *REPLIES, ()])
    return f"\ufeff{buffer.getvalue()}"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("other.jsonl", "\n".join(json.dumps({"id": name, "reply": reply}) for name, reply in REPLIES)),
        ("other.json", json.dumps([{"id": name, "reply": reply} for name, reply in REPLIES])),
        ("other.csv", as_csv(",")),
        ("spaced.csv", as_csv(",") + "  \n \t\n"),
        ("other.CSV", as_csv(";")),
        ("other.tsv", as_csv("\t")),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_another_tools_replies_are_scored(cli, questions, name, text):
    Path(name).write_bytes(text.encode())
    result = cli("score", "--predictions", name, "--benchmark", questions, "--json").json
    assert (result["micro"], result["counts"]["unparsed"]) == (75, 3)


@pytest.mark.parametrize("last", [[], [{"id": "q11", "reply": None}]], ids=["left out", "null"])
def test_leaving_out_a_reply_gives_no_score(cli, questions, last):
    clips.write_lines(Path("other.jsonl"), [*({"id": name, "reply": reply} for name, reply in REPLIES[:11]), *last])
    assert cli("score", "--predictions", "other.jsonl", "--benchmark", questions, "--json").json["macro"] is None


def test_bad_predictions_are_named_together(cli, questions):
    rows = [{"id": "q0", "reply": "A"}, {"id": "q0", "reply": "B"}, {"id": "x", "reply": "A"}, {"id": "q1"}]
    clips.write_lines(Path("other.jsonl"), rows)
    said = cli("score", "--predictions", "other.jsonl", "--benchmark", questions, expect=2).err
    assert all(part in said for part in ("line 2: the id", 'no question "x"', "line 4: `reply` is missing"))


@pytest.mark.parametrize(
    ("provider", "flags", "setting"),
    [
        (
            "gemini",
            ["--effort", "medium"],
            "2 fps≤512f; native video; HIGH media (provider preprocessing); Thinking (medium)",
        ),
        ("openai", ["--effort", "medium"], "2 fps≤512f; images; Native images; detail=original; Thinking (medium)"),
        ("local", ["--frames", 4, "--size", "48x48", "--constrain"], "4f; images; 48×48/frame; --; CC"),
    ],
)
def test_a_submission_has_all_that_the_authors_ask_for(run, cli, tiny_tvbench, provider, flags, setting):
    folder = run(*flags, provider=provider, benchmark="tvbench").folder
    assert "--allow-unverified" in cli("submission", folder, expect=2).err
    document = cli("submission", folder, "--allow-unverified").out
    assert f"| {setting} | 70.00 | 70.00 |" in document
    assert all(f"| {task} | {int(clip % 3 != 2)}/1 |" in document for clip, task in enumerate(TVBENCH_COUNTS))
    for part in ("unverified", "Model version", "Frame cap", "Answer extraction", "Code or report:** --", "{question}"):
        assert part in document


def test_partial_and_probed_runs_cannot_be_submitted(run, cli, tiny_tvbench):
    for flags, said in ((["--limit", 5], "Partial"), (["--probe", "reverse"], "Probed with reverse")):
        folder = run(*flags, provider="anthropic", benchmark="tvbench").folder
        assert said in cli("submission", folder, "--allow-unverified", expect=2).err
    assert "is for TVBench" in cli("submission", run(provider="anthropic").folder, expect=2).err


def test_a_submission_tells_of_a_sweep(run, cli, fake, tiny_tvbench):
    Path("s.toml").write_text(f'provider="anthropic"\nbase_url="{fake.url}"\nmax_output_tokens=100\nfps=[1, 2]')
    folder = cli("sweep", "s.toml", "--json").json["runs"][1]["out"]
    document = cli("submission", folder, "--allow-unverified").out
    assert "Picked from a sweep of 2 settings (s.toml), varying fps" in document
