"""TempCompass's overall figure, with a stand-in judge that gives the verdicts which its authors published."""

import json
import re
from collections import defaultdict
from pathlib import Path

import pytest

from apieval.answers.kinds.choice import lettered_lines
from apieval.answers.reading.verdicts import answer_part
from apieval.benchmarks.load import load
from apieval.storage.run_folder import Run, marked
from tests import clips

pytestmark = pytest.mark.long


class Authors:
    """Their verdicts, found by the reply, the question and the options in a judge's prompt."""

    def __init__(self, data, model):
        self.path = data / f"predictions/{model}.jsonl"
        self.official = json.loads((data / "expected.json").read_text())["predictions"][self.path.name]["official"]
        self.rows = {row["id"]: row for row in clips.read_lines(self.path)}
        self.by_reply = defaultdict(list)
        for question in load("tempcompass", data).questions:
            self.by_reply[answer_part(self.rows[question.id]["reply"])].append(question)

    def questions_in(self, prompt):
        """Several, if a model gave one reply to one question about a video and about its reversed copy."""

        def is_shown(question):
            labels = question.marking.get("labels")
            texts = map("{}: {}".format, labels, question.options) if labels else question.options
            asked = question.marking.get("judge_question", question.text)
            below = lettered_lines(list(texts)) or f"Reference answer: {question.gold}"
            is_caption = prompt.startswith("A model wrote a caption")
            return f"Question: {asked}\n{below}\n\n" in prompt and is_caption == (question.kind == "caption")

        return list(filter(is_shown, self.by_reply[re.search(r"(?s)<reply-\w+>\n(.*)\n</reply-", prompt)[1]]))

    def bare_verdict(self, seen):
        return "yes" if self.rows[self.questions_in(seen.text)[0].id]["rating"] else "no"

    def option(self, seen):
        """The one that their judge found in the reply."""
        questions = self.questions_in(seen.text)
        if not questions[0].options:
            return self.bare_verdict(seen)
        return next((question.gold for question in questions if self.rows[question.id]["rating"]), "none")


@pytest.fixture
def graded(cli, fake, shared_data):
    """The authors, our figure, and the rows that we mark otherwise than they did."""
    data = shared_data / "benchmarks/tempcompass"
    Path("apieval.toml").write_text(
        f'[models.grader]\nprovider = "anthropic"\nbase_url = "{fake.base_url("anthropic")}"\nprice = "1,4"\n'
    )

    def grade(model, verdict, parser, *flags):
        authors = Authors(data, model)
        fake.model = getattr(authors, verdict)
        words = ["--predictions", authors.path, "--benchmark", "tempcompass", "--data", data, "--parser", parser]
        result = cli("score", *words, "--judge", "grader", "--out", "graded", "--json", *flags).json
        assert result["complete"]
        rows = marked(Run("graded"), parser).rows()
        differing = [row for row, mark in rows if mark.value != authors.rows[row["id"]]["rating"]]
        return authors, result["headline"]["value"], differing

    return grade


def others_alike(authors, row):
    """Questions with the same prompt to the judge, to which the authors gave the opposite mark."""
    alike = authors.questions_in(row["judge"]["prompt"]) if "judge" in row else []
    return [q for q in alike if authors.rows[q.id]["rating"] != authors.rows[row["id"]]["rating"]]


@pytest.mark.parametrize(("model", "too_many_right"), [("gemini-1.5-pro", 0), ("video-llava-7b", 14)])
def test_the_authors_rules_and_verdicts_give_their_figure(graded, model, too_many_right):
    authors, figure, differing = graded(model, "option", "strict", "--judge-unparsed")
    # Their judge gave some identical prompts different verdicts, and ours is asked each prompt once.
    assert all(any(other.gold == row["gold"] for other in others_alike(authors, row)) for row in differing)
    assert (len(differing), figure) == (too_many_right, round(authors.official + too_many_right / 75.4, 2))
