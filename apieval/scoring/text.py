"""What the readers of choices and of lists share: cleaning a reply, and finding where it states its answer."""

import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

# Raise this whenever some reply would be read differently.
READER_VERSION = 1
# Of a longer reply only the two ends are read, so that a runaway one cannot stall scoring.
LONGEST_REPLY = 20_000
SPAN = 1500

_LATEX_STYLE = re.compile(r"\\(?:text|textbf|textit|mathrm|mathbf|mathit|bf)\s*\{([^{}]*)\}")
_DRESS = re.compile(r"\*+|__|`+(?:json|python|text)?|</?(?:s|b|strong|eoa|eoe)>|<\|[\w ]*\|>|\\[()\[\]]|\$|(?m:^#+ )")
_THINK = "(?:think|thinking|thought|reasoning)"
_JSON_ANSWER = re.compile(
    r"""["'](?:final[_ ]?|correct[_ ]?|best[_ ]?|selected[_ ]?|predicted[_ ]?)?"""
    r"""(?:answer(?:[_ ]?(?:choice|letter))?|choice|option|letter|prediction)["']\s*:\s*""",
    re.IGNORECASE,
)
_PRAISE = r"(?:best|correct|right|final|closest|true|my|chosen|selected|most \w+)"
_CUE = re.compile(
    rf"""(?:(?<!wrong\ )(?<!incorrect\ )\banswers?\b(?!\ (?:choices|options|with)\b)
          |\b{_PRAISE}\ (?:\w+\ ){{0,2}}?(?:options?|choices?|match|description|response|order|sequence|list|positions?)\b
          |\b(?:option|choice)\ that\ (?:best|most)\b)
        (?:[^\n.:]{{0,120}}?\b(?:is|are|be)\b\s*[:,]?|[^\n.:]{{0,40}}?[:=]|\s+[-–—]\s|[ \t]*\n)
        (?:\s*(?:therefore|thus|then|clearly|definitely|probably|most\ likely|likely),?\b)?\s*:?
      |\bI(?:\ would|'d|\ will|'ll)?\ (?:choose|pick|select|go\ with|say|guess)\b\s*:?
      |(?m:^(?:option|choice|selection|conclusion)\s*:)
      |(?:答案|正确选项|正确的选项)】?(?:应该|应当|应)?(?:是|为|选)?\s*:?|(?:故|所以|因此|应该|应),?选择?(?!项)""",
    re.IGNORECASE | re.VERBOSE,
)
_SUPPOSING = re.compile(r"(?:^|[.!?\n]\s*)(?:if|had|unless|otherwise)\b[^.!?\n]*$", re.IGNORECASE)
_WORD = re.compile(r"[\u4e00-\u9fff]|(?<!\w)-?\d+(?:\.\d+)?(?!\w)|[^\W_\u4e00-\u9fff]+|[+/=<>%^√]")


class Reading(NamedTuple):
    """`prediction` is None where the reply has no clear answer; `rule` names what decided that."""

    prediction: Any
    rule: str | None


def without_thoughts(reply: str) -> str:
    text = re.split(f"</{_THINK}>", reply, flags=re.IGNORECASE)[-1]
    if opened := re.search(f"<{_THINK}>", text, re.IGNORECASE):
        # Thoughts that never close are unfinished, unless a tagged answer follows them.
        tagged = text.lower().find("<answer", opened.end())
        text = text[: opened.start()] + (text[tagged:] if tagged >= 0 else "")
    return text


def clean(text: str) -> str:
    if len(text) > LONGEST_REPLY:
        text = f"{text[: LONGEST_REPLY // 2]}\n...\n{text[-LONGEST_REPLY // 2 :]}"
    text = unicodedata.normalize("NFKC", text).translate(str.maketrans("“”‘’\r", "\"\"''\n"))
    text = _DRESS.sub("", _LATEX_STYLE.sub(r"\1", text))
    return re.sub(r"\n\s*\n\s*", "\n\n", re.sub(r"[^\S\n]+", " ", text)).strip()


def words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.casefold()))


def sentences(text: str) -> list[str]:
    return [part for part in re.split(r"(?<=[.!?])\s+|(?<=。)|\n+", text) if part.strip()]


def json_answers(text: str) -> Iterator[str]:
    """The values of answer fields, last first. The JSON around them need not be whole."""
    for field in reversed(list(_JSON_ANSWER.finditer(text))):
        rest = text[field.end() : field.end() + SPAN]
        try:
            value = json.JSONDecoder().raw_decode(rest)[0]
        except (ValueError, RecursionError):
            value = rest.partition("}")[0]
        yield value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def tagged_answers(text: str) -> Iterator[str]:
    for tag in reversed(list(re.finditer(r"<(?:final_?)?answer\s*[>:]|\[answer\]", text, re.IGNORECASE))):
        yield re.split(r"</|\[/", text[tag.end() : tag.end() + SPAN])[0]


def boxed_answers(text: str) -> Iterator[str]:
    for box in reversed(list(re.finditer(r"\\boxed\s*\{((?:[^{}]|\{[^{}]{0,99}\}){0,500})|\[\[([^\[\]]*)\]\]", text))):
        yield (box[1] or box[2] or "").replace("\\ ", " ").replace("\\,", " ")


def stated_answers(text: str) -> Iterator[str]:
    """What follows each "the answer is" and its kin, last first."""
    for cue in reversed(list(_CUE.finditer(text))):
        if not _SUPPOSING.search(text[max(0, cue.start() - 200) : cue.start()]):
            yield text[cue.end() : cue.end() + SPAN].lstrip()
