"""Telling a model's thoughts from its answer, where a server leaves both in one text."""

import re
from functools import cache
from typing import NamedTuple


class Markers(NamedTuple):
    """Patterns for what opens and closes a model's thoughts, and for what wraps the answer after them."""

    opener: str
    closer: str
    wrapper: str = "(?!)"


_THINK = r"(?:\w{1,12}:)?(?:think|thinking|thought|thoughts|reasoning|scratchpad|\w{1,12}_think(?:ing)?)(?::\w{1,16})?"
_TURN = r"(?:<\|start\|>assistant ?)?"

# Each pattern has a bounded length, so that a search takes linear time.
FAMILIES = {
    # DeepSeek, Qwen, GLM, InternVL, ERNIE, EXAONE and more. Seed, MiniMax and LongCat add a prefix, Hunyuan a suffix.
    "think tags": Markers(rf"(?i:<{_THINK}>)", rf"(?i:</{_THINK}>)", "</?response>"),
    "Kimi-VL": Markers("◁think▷", "◁/think▷"),
    "Kimi K3": Markers(
        r"<\|open\|> ?think ?<\|sep\|>",
        r"<\|close\|> ?think ?<\|sep\|>",
        r"<\|(?:open|close)\|> ?(?:response|message) ?<\|sep\|>",
    ),
    "Mistral": Markers(r"\[THINK\]", r"\[/THINK\]"),
    "Gemma 4": Markers(r"<\|channel>(?:thought\b)?", r"<channel\|>", r"<turn\|>"),
    "MedGemma": Markers(r"<unused94>(?:thought\b)?", "<unused95>"),
    "gpt-oss": Markers(
        rf"{_TURN}<\|channel\|>(?:analysis|commentary)(?:<\|message\|>)?",
        rf"(?:<\|end\|>)?{_TURN}<\|channel\|>final(?: ?<\|constrain\|>\w{{1,12}})?<\|message\|>",
        r"<\|(?:return|end)\|>",
    ),
    # What is left where a server drops the special tokens.
    "gpt-oss, stripped": Markers(r"\Aanalysis(?=[A-Z][a-z ])", "assistantfinal"),
    "Muse": Markers(rf"{_TURN}to=self<\|message\|>", rf"(?:<\|eom\|>)?{_TURN}to=user<\|message\|>", r"<\|eot\|>"),
    "Inkling": Markers(r"<\|content_thinking\|>", r"<\|content_text\|>", r"<\|(?:end_message|message_model)\|>"),
    "Cohere": Markers(r"<\|START_THINKING\|>", r"<\|END_THINKING\|>", r"<\|(?:START|END)_(?:RESPONSE|TEXT)\|>"),
    "OpenThoughts": Markers(r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>", r"<\|(?:begin|end)_of_solution\|>"),
    "Apriel": Markers(
        r"\A\s{0,8}Here are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]", r"\[END FINAL RESPONSE\]|<\|end\|>"
    ),
    "Granite": Markers(r"\A\s{0,8}Here(?: is|'s) my thought process:", "Here(?: is|'s) my response:"),
    "Apertus": Markers(r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),
    "Pangu": Markers(r"\[unused16\]", r"\[unused17\]", r"\[unused10\]"),
    "Solar": Markers(r"<\|think\|>", r"<\|content\|>", r"<\|end\|>"),
    "Solar 2": Markers(r"<\|think:start\|>", r"<\|think:end\|>"),
}
# Any model may write Granite's words, so they are markers only in a reply that has both.
_ONLY_IN_PAIRS = {"Granite"}
# Every marker holds one of these, and most replies hold none.
_SIGN = re.compile(r"[<◁]|\[[/TBu]|Here|analysis|assistantfinal")
_ANSWER_TAG = re.compile(r"<answer>(?:(?!<answer>).){1,400}?</answer>\s*\Z", re.DOTALL)


def split_thoughts(text: str) -> tuple[str, str]:
    """The answer and the thoughts.

    All before the last closing marker is thought, since a chat template may have written the opening one.
    Thoughts that never close hold no answer.
    """
    if not _SIGN.search(text):
        return text, ""
    families = [
        (opener, closer, wrapper)
        for name, (opener, closer, wrapper) in _compiled().items()
        if (opener.search(text) and closer.search(text))
        or (name not in _ONLY_IN_PAIRS and (opener.search(text) or closer.search(text)))
    ]
    if not families:
        return text, ""
    closed = max((found.end() for _, closer, _ in families for found in closer.finditer(text)), default=0)
    opened = min(
        (found.start() for opener, _, _ in families if (found := opener.search(text, closed))), default=len(text)
    )
    answer, unfinished = text[closed:opened], text[opened:]
    # Some models go straight from their thoughts to a tagged answer, and end there.
    if tagged := _ANSWER_TAG.search(unfinished, max(0, len(unfinished) - 1000)):
        answer, unfinished = answer + tagged[0], unfinished[: tagged.start()]
    thoughts = text[:closed] + unfinished
    for opener, closer, wrapper in families:
        thoughts = wrapper.sub("", closer.sub("\n", opener.sub("", thoughts)))
        answer = wrapper.sub("", answer)
    return answer.strip(), thoughts.strip()


@cache
def _compiled() -> dict[str, tuple[re.Pattern[str], ...]]:
    return {name: tuple(map(re.compile, markers)) for name, markers in FAMILIES.items()}
