"""Every model family's thought markers. The replies are synthetic."""

import time

import pytest

from apieval.answers.reading.choice import read_choice
from apieval.answers.reading.lists import Wanted, read_list
from apieval_providers.wire.thoughts import split_thoughts

OPTIONS = ["stands", "sits", "runs"]
THOUGHT = "At first the answer is A. But she sits."
# What comes before the thoughts, between them and the answer, and after the answer.
FORMS = [
    ("<think>", "</think>", ""),
    ("<THINKING>\n", "\n</THINKING>\n\n", ""),
    ("<thought>", "</thought>", ""),
    ("<think>", "</think>\n<response>", "</response>"),
    ("<seed:think>", "</seed:think>", ""),
    ("<mm:think>", "</mm:think>", ""),
    ("<longcat_think>", "</longcat_think>", ""),
    ("◁think▷", "◁/think▷", ""),
    ("<|open|>think<|sep|>", "<|close|>think<|sep|><|open|>response<|sep|>", "<|close|>response<|sep|>"),
    ("[THINK]", "[/THINK]", ""),
    ("<|channel>thought\n", "<channel|>", "<turn|>"),
    ("<unused94>thought\n", "<unused95>", ""),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>", "<|return|>"),
    ("analysis", "assistantfinal", ""),
    (" to=self<|message|>", "<|eom|><|start|>assistant to=user<|message|>", "<|eot|>"),
    ("<|content_thinking|>", "<|end_message|><|message_model|><|content_text|>", "<|end_message|>"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>", "<|END_RESPONSE|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>\n<|begin_of_solution|>", "<|end_of_solution|>"),
    ("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n", "\n[END FINAL RESPONSE]<|end|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>", ""),
    ("[unused16]", "[unused17]", "[unused10]"),
    ("<|think:start|>", "<|think:end|>", ""),
]


@pytest.mark.parametrize(("opener", "closer", "ending"), FORMS)
def test_thoughts_are_not_the_answer(opener: str, closer: str, ending: str) -> None:
    assert split_thoughts(f"{opener}{THOUGHT}{closer}B{ending}") == ("B", THOUGHT)
    assert split_thoughts(f"{THOUGHT}{closer}B{ending}") == ("B", THOUGHT)
    assert split_thoughts(f"{opener}{THOUGHT}") == ("", THOUGHT)
    assert split_thoughts(f"{opener}{THOUGHT}{closer}") == ("", THOUGHT)
    assert read_choice(f"{opener}{THOUGHT}{closer}B{ending}", OPTIONS).prediction == "B"
    assert read_choice(f"{opener}{THOUGHT}", OPTIONS).prediction is None
    assert read_list(f"{opener}Answer: [A, B]{closer}[B, C]{ending}", Wanted(2, OPTIONS)).prediction == ["B", "C"]


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>A?</think>A<think>No.</think>B", "B"),
        ("<think>A?</think>[THINK]No.[/THINK]B", "B"),
        ("<think>A?</think><think>No, the answer is", ""),
        ("<think>A?</think>A</think>", ""),
        ("B\n<reasoning>Not A.</reasoning>", "B"),
        ("<think>Not A.\n<answer>B</answer>", "<answer>B</answer>"),
        ("<think>I could write <answer>A</answer>, but", ""),
        ("<think>I could write <answer>A</answer></think>", ""),
        ("<think>No.</think>\n<|begin_of_box|>B<|end_of_box|>", "<|begin_of_box|>B<|end_of_box|>"),
        ("<|channel>thought\n<channel|>B", "B"),
        ("<|channel|>final<|message|>B", "B"),
        ("Here is my thought process: A? Here is my response: B", "B"),
        ("thought\nThe answer is (A) if it stops. It goes on.B", ""),
        ("thought\nB", "B"),
    ],
)
def test_odd_arrangements(text: str, answer: str) -> None:
    assert split_thoughts(text)[0] == answer


@pytest.mark.parametrize(
    "text", [" B\n", "x < y, I think.", "analysis shows B", "Here is my thought process: B", "B. Here is my response:"]
)
def test_a_reply_without_thoughts_is_untouched(text: str) -> None:
    assert split_thoughts(text) == (text, "")


@pytest.mark.parametrize("unit", ["<", "<think>", "</think>", "<think>a</think>", "<|start|>assistant", "<answer>"])
def test_time_is_linear(unit: str) -> None:
    started = time.process_time()
    split_thoughts("<think>" + unit * (50_000 // len(unit)))
    assert time.process_time() - started < 1
