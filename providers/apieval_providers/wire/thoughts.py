"""Telling a model's thoughts from its answer, where a server leaves both in one text."""

import re
from functools import cache
from typing import NamedTuple


class Markers(NamedTuple):
    """Patterns for what opens and closes a model's thoughts, and for what wraps the answer after them."""

    opener: str
    closer: str
    wrapper: str = "(?!)"


_THINK = r"(?:[a-z]{1,12}+[:_])?(?:think(?:ing)?|thoughts?|reasoning|scratchpad)(?::\w{1,16})?"

# Each pattern has a bounded length and a fixed start, so that a search is linear and quick.
FAMILIES = {
    # DeepSeek, Qwen, GLM, InternVL, ERNIE, EXAONE and more. Seed, MiniMax and LongCat add a prefix, Hunyuan a suffix.
    "think tags": Markers(rf"<(?=\w)(?i:{_THINK})>", rf"</(?i:{_THINK})>", "</?response>"),
    "Kimi-VL": Markers("◁think▷", "◁/think▷"),
    "Kimi K3": Markers(
        r"<\|open\|> ?think ?<\|sep\|>",
        r"<\|close\|> ?think ?<\|sep\|>",
        r"<\|(?:open|close)\|> ?(?:response|message) ?<\|sep\|>",
    ),
    "Mistral": Markers(r"\[THINK\]", r"\[/THINK\]"),
    "Gemma 4": Markers(r"<\|channel>(?:thought\b)?", r"<channel\|>", r"<turn\|>"),
    # With its special tokens dropped, nothing shows where the thoughts end, unless there is no room for any.
    "Gemma 4, stripped": Markers(r"\Athought\n", r"\Athought\n(?=.{1,8}\Z)"),
    "MedGemma": Markers(r"<unused94>(?:thought\b)?", "<unused95>"),
    "gpt-oss": Markers(
        r"<\|channel\|>(?:analysis|commentary)(?:<\|message\|>)?",
        r"<\|channel\|>final(?: ?<\|constrain\|>\w{1,12})?<\|message\|>",
        r"<\|(?:return|end)\|>|<\|start\|>assistant",
    ),
    # What is left where a server drops the special tokens.
    "gpt-oss, stripped": Markers(r"\Aanalysis(?=[A-Z][a-z ])", "assistantfinal"),
    "Muse": Markers(r"to=self<\|message\|>", r"to=user<\|message\|>", r"<\|eo[mt]\|>|<\|start\|>assistant"),
    "Inkling": Markers(r"<\|content_thinking\|>", r"<\|content_text\|>", r"<\|(?:end_message|message_model)\|>"),
    "Cohere": Markers(r"<\|START_THINKING\|>", r"<\|END_THINKING\|>", r"<\|(?:START|END)_(?:RESPONSE|TEXT)\|>"),
    "OpenThoughts": Markers(r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>", r"<\|(?:begin|end)_of_solution\|>"),
    "Apriel": Markers(
        r"\A\s{0,8}Here are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]", r"\[END FINAL RESPONSE\]|<\|end\|>"
    ),
    "Granite": Markers(r"\A\s{0,8}Here(?: is|'s) my thought process:", "Here(?: is|'s) my response:"),
    "Apertus": Markers(r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),
    "Pangu": Markers(r"\[unused16\]", r"\[unused17\]", r"\[unused10\]"),
    "Solar": Markers(r"<\|think\|>", r"<\|content\|>", r"<\|end\|>|<\|begin\|>assistant"),
    "Solar 2": Markers(r"<\|think:start\|>", r"<\|think:end\|>"),
}
# Their markers are special tokens, which vLLM and SGLang drop from a reply unless they are asked not to.
SPECIAL_TOKENS = {"Gemma 4"}
# Any model may write Granite's words, so they are markers only in a reply that has both.
_ONLY_IN_PAIRS = {"Granite"}
# Every marker holds one of these, and most replies hold none.
_SIGNS = ("<", "◁", "THINK]", "[BEGIN", "[unused", "Here", "analysis", "assistantfinal", "thought\n")
_ANSWER_TAG = re.compile(r"<answer>(?:(?!<answer>).){1,400}?</answer>\s*\Z", re.DOTALL)


def split_thoughts(text: str) -> tuple[str, str]:
    """The answer and the thoughts.

    A closing marker needs no opening one, which a chat template may have written. Thoughts that never close hold
    no answer.
    """
    if not any(sign in text for sign in _SIGNS):
        return text, ""
    openers, closers, families = [], [], []
    for name, (opener, closer, wrapper) in _compiled().items():
        opens, closes = [found.start() for found in opener.finditer(text)], list(closer.finditer(text))
        if (opens and closes) if name in _ONLY_IN_PAIRS else (opens or closes):
            openers += opens
            closers += [found.end() for found in closes]
            families.append((opener, closer, wrapper))
    if not families:
        return text, ""
    start, end = _answer_span(text, sorted(openers), sorted(closers))
    answer, thoughts = text[start:end], f"{text[:start]}\n{text[end:]}".lstrip("\n")
    # Some models go straight from their thoughts to a tagged answer, and end there.
    if end < len(text) and (tagged := _ANSWER_TAG.search(thoughts, max(0, len(thoughts) - 1000))):
        answer, thoughts = answer + tagged[0], thoughts[: tagged.start()]
    for opener, closer, wrapper in families:
        thoughts = wrapper.sub("", closer.sub("\n", opener.sub("", thoughts)))
        answer = wrapper.sub("", answer)
    return answer.strip(), thoughts.strip()


def has_lost_its_markers(text: str) -> bool:
    """Whether these are thoughts and an answer run together, with nothing left to show where one ends."""
    return text.startswith("thought\n") and not split_thoughts(text)[0]


def _answer_span(text: str, openers: list[int], closers: list[int]) -> tuple[int, int]:
    """From the last closing marker to any opening one. Where that is blank, the answer may precede the last block."""
    unfinished = max(openers, default=-1) >= max(closers, default=0)
    for start in reversed([0, *closers][-1 if unfinished else -2 :]):
        end = next((opener for opener in openers if opener >= start), len(text))
        if text[start:end].strip() and not any(start < closer <= end for closer in closers):
            return start, end
    return 0, 0


@cache
def _compiled() -> dict[str, tuple[re.Pattern[str], ...]]:
    return {name: tuple(map(re.compile, markers)) for name, markers in FAMILIES.items()}
