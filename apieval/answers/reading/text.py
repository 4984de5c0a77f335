"""What every reader does to a reply first: drop its thoughts and its formatting, and cut it into words or sentences."""

import re
import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple

# Raise this whenever some reply would be read differently.
READER_VERSION = 1
# Of a longer reply only this many characters at each end are read, so that a runaway one cannot stall scoring.
END_LENGTH = 3000
# Thoughts are cheap to search and can be long, so their end is looked for further in.
END_LENGTH_WITH_THOUGHTS = 50_000

NUMBER_WORDS = {
    word: str(number)
    for number, word in enumerate(
        ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
    )
} | {"once": "1", "twice": "2"}
WORD = re.compile(
    r"""[\u4e00-\u9fff]                    # Chinese has no spaces, so each character is a word
      | (?<![A-Za-z\d])-?\d+(?:[.:]\d+)*   # -1, 2.5 and 0:03 are not 1, 2 and 3
      | [^\W_\u4e00-\u9fff]+
      | [+/=<>%^√]""",
    re.VERBOSE,
)

_THINK = "(?:think|thinking|thought|reasoning)"
_CLOSED_THOUGHTS = re.compile(rf".*[<◁]/{_THINK}[>▷]", re.IGNORECASE | re.DOTALL)
_THOUGHTS_OPEN = re.compile(rf"[<◁]{_THINK}[>▷]", re.IGNORECASE)
_RETRACTED = re.compile(
    r".*\b(?:no,? wait|(?:wait|actually),? no|on second thoughts?|scratch that|correction)[,.:!]",
    re.IGNORECASE | re.DOTALL,
)
_TYPOGRAPHY = str.maketrans("“”‘’【】\r", "\"\"''[]\n", "\ufeff\u200b\ufe0f")
# Pattern and replacement, in order.
_PLAIN = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\\(?:text|math)[a-z]{0,4} ?\{([^{}]*)\}", r"\1"),  # \text{B}
        (r"<\|begin_of_box\|>([^<]*)<\|end_of_box\|>", r"\\boxed{\1}"),
        (r"</?(?:s|b|strong|eoa|eoe)>|<\|\w*\|>|\\[ ,;]", " "),  # stray tags, stop tokens, LaTeX spaces
        (r"(?m)\*+|__|`+(?:json|python|text)?|^#+ |\$|\\[()\[\]]", ""),  # Markdown, LaTeX delimiters
        (r"\^\{?\\circ\b\}?", "°"),
        (r"--?>|=>|[⇒➔⟶]|\\(?:to|[Rr]ightarrow)\b", "→"),
        (r"[^\S\n]+", " "),
        (r" ?\n ?", "\n"),
        (r"\n\n+", "\n\n"),
    )
]
# The full stop of "B. Sat down" ends no sentence, but that of "It is B. However," does.
_OPENS_A_SENTENCE = "If|Had|Unless|Otherwise|Alternatively|However|But|So|Therefore|This|It|Option"
_SENTENCE_END = re.compile(rf"(?<=[.!?])(?:(?<!\b[A-Z]\.) | (?=(?:{_OPENS_A_SENTENCE})\b))|(?<=。)|\n+")


class Reading(NamedTuple):
    """`prediction` is None where the reply has no clear answer; `rule` names what decided that."""

    prediction: Any
    rule: str | None


def readable(reply: str) -> str:
    """The part of a reply that can hold its answer, as plain text."""
    return _after(_RETRACTED, plain(_without_thoughts(reply))).strip()


def plain(text: str) -> str:
    # Shortened twice, because normalising can turn one character into many.
    text = _ends(unicodedata.normalize("NFKC", _ends(text))).replace("\r\n", "\n").translate(_TYPOGRAPHY)
    for pattern, replacement in _PLAIN:
        text = pattern.sub(replacement, text)
    return text.strip()


@lru_cache(maxsize=128)
def words(text: str) -> tuple[str, ...]:
    return tuple(NUMBER_WORDS.get(word, word) for word in map(str.casefold, WORD.findall(text)))


def sentences(text: str) -> list[str]:
    return [part for part in _SENTENCE_END.split(text) if part.strip()]


def lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip()]


def sentence_before(text: str, index: int) -> str:
    """The words that lead up to `index` in its sentence."""
    return _SENTENCE_END.split(text[max(0, index - 200) : index])[-1]


def is_finished(text: str) -> bool:
    return text.rstrip("\"')] ").endswith((".", "!", "。"))


def _without_thoughts(reply: str) -> str:
    text = _after(_CLOSED_THOUGHTS, _ends(reply, END_LENGTH_WITH_THOUGHTS))
    if not (opened := _THOUGHTS_OPEN.search(text)):
        return text
    # Thoughts that never close are unfinished, unless a tagged answer follows them.
    _, tag, answer = text[opened.end() :].partition("<answer")
    return text[: opened.start()] + tag + answer


def _after(opening: re.Pattern[str], text: str) -> str:
    return text[found.end() :] if (found := opening.match(text)) else text


def _ends(text: str, length: int = END_LENGTH) -> str:
    return text if len(text) <= 2 * length else f"{text[:length]}\n...\n{text[-length:]}"
