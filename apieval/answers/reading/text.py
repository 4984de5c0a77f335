"""What every reader does to a reply first: drop its thoughts and its formatting, and cut it into words or sentences."""

import re
import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple

from apieval.answers.reading.languages import with_latin_letters
from apieval_providers.wire.thoughts import split_thoughts

# Raise this whenever some reply would be read differently.
READER_VERSION = 3
# Of a longer reply only this many characters at each end are read, so that a runaway one cannot stall scoring.
END_LENGTH = 3000
# Stands for each character of an option's text, where that must not be taken for the model's own words.
HIDDEN = "\ue000"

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
CONCLUDING = re.compile(r"(?i)(?:^\W*|, )(?:therefore|thus|so|hence|overall|in (?:conclusion|summary|short))\b")
GIVING_UP = re.compile(
    r"(?i)\b(?:(?:cannot|can't|unable to|(?:not |im)possible to) (?:\w+ ){0,2}"
    r"(?:tell|determine|answer|say|count|estimate|measure|find|locate)|(?:not|never|n't) (?:happen|occur))"
)

_HALT = r"(?:wait|actually|sorry|oops|hmm+|hold on|no)\b[,.!—–-]{0,3} ?"
_ADMISSION = (
    r"(?:that|this)(?: is|'s| was)(?: wrong| incorrect| a mistake| not (?:right|correct)|n't (?:right|correct))"
)
# Words that take back all that came before them.
_RETRACTION = re.compile(
    rf"""\b(?=[acdhimnostw])(?:
        (?: no,?\ wait | (?:wait|actually)[,.!—–-]{{0,3}}\ ?no | on\ second\ thoughts?
          | (?<=\.\.\.\ )no(?=,\ (?-i:[B-H])\b) | (?:scratch|strike|ignore|disregard)\ that | I\ take\ (?:that|it)\ back
          | (?-x:{_HALT}{_ADMISSION}) | that\ can(?:'t|not)\ be\ right
        ) (?:\ ?[,.:;!—–]|\ -)
      | (?:(?<![\w ])|(?<=[^\w ]\ )|(?<=actually\ )|(?<=wait\ ))  # only at the start of a clause
        (?: (?:correction|my\ mistake|I(?:\ was|\ am|'m)\ (?:wrong|mistaken)|I\ made\ (?:a\ mistake|an\ error))[,.:;!]
          | I\ meant(?:\ to\ (?:say|write|type|choose))?\b
        ))""",
    re.IGNORECASE | re.VERBOSE,
)
_TYPOGRAPHY = str.maketrans("“”‘’【】\r", "\"\"''[]\n", "\ufeff\u200b\ufe0f")
# Pattern and replacement, in order.
_PLAIN = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\\(?:text|math)[a-z]{0,4} ?\{([^{}]*)\}", r"\1"),  # \text{B}
        (r"<\|begin_of_box\|>([^<]*)<\|end_of_box\|>", r"\\boxed{\1}"),
        (r"~~[^~\n]{1,200}~~", ""),  # struck out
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
    text = plain(split_thoughts(reply)[0])
    return text[max((found.end() for found in _RETRACTION.finditer(text)), default=0) :].strip()


def plain(text: str) -> str:
    # Shortened twice, because normalising can turn one character into many.
    text = ends_of(unicodedata.normalize("NFKC", ends_of(text))).replace("\r\n", "\n").translate(_TYPOGRAPHY)
    for pattern, replacement in _PLAIN:
        text = pattern.sub(replacement, text)
    return (text if text.isascii() else with_latin_letters(text)).strip()


def lowered(text: str) -> str:
    """In small letters, with every character in its place."""
    return text.replace("İ", "i").lower()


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
    return text.rstrip("\"')] ").endswith((".", "!", "。", "।", "۔"))


def ends_of(text: str) -> str:
    return text if len(text) <= 2 * END_LENGTH else f"{text[:END_LENGTH]}\n...\n{text[-END_LENGTH:]}"
