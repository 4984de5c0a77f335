"""Options that a list names loosely: by the number in their own text, or by a quotation that is slightly off."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from string import ascii_uppercase as LETTERS

from apieval.answers.reading.parts.item_groups import find_names
from apieval.answers.reading.text import plain, words

_OWN_NUMBER = re.compile(r"(?P<label>[^\W\d]+) ?#?(?P<number>\d\d?)(?![\w.]*\d)\b")
_LINK = r"(?:[\"']? ?(?:[,;|>→–-]|,? ?(?:and )?then|,? ?and) ?[\"']?| )"
_ENTRY = re.compile(
    r"(?:\W|\d\d?[.)]|[A-Z][.)] )*+(?P<text>[^|\n;→]+?)(?=[.!?\"' ]{0,3}(?:[|\n;→\]]|\Z)|[.!?] |\", \")"
)
_MOST_ENTRIES = 60
_FEWEST_WORDS = 3
# Shares of words in common: enough where every option must be listed, and enough where one may be left out.
_NEAR, _VERY_NEAR = 0.5, 0.8


def own_numbers(options: Sequence[str]) -> dict[str, str]:
    """The letter for each number, where the options are such as "Panel 1" and "Panel 2"."""
    found = [named for option in options if (named := _OWN_NUMBER.match(option))]
    letters = {named["number"]: letter for named, letter in zip(found, LETTERS, strict=False)}
    alike = len({named["label"].lower() for named in found}) == 1
    return letters if alike and len(letters) == len(options) > 1 else {}


def with_letters_for_numbers(text: str, options: Sequence[str], length: int) -> str:
    """Only a full list counts, since "panels 1 and 2" is usually a remark."""
    if not (letters := own_numbers(options)):
        return text

    def rewritten(run: re.Match[str]) -> str:
        numbers = re.findall(r"\d+", run[0])
        is_list = len(numbers) == length and set(numbers) <= letters.keys()
        return ", ".join(letters[number] for number in numbers) if is_list else run[0]

    label = re.split(r" ?#?\d", options[0])[0]
    return re.sub(rf"(?i)(?:\b{label}s? )?(?<![\w.])\d\d?(?:{_LINK}\d\d?)+(?!\w|[.:]\d)", rewritten, text)


def with_exact_quotations(text: str, options: Sequence[str], length: int) -> str:
    """In a list that mostly quotes the options, an entry that is near one missing option becomes that option."""
    quoted = {name.items[0] for name in find_names(text, options)}
    if not length / 3 <= len(quoted) < length:
        return text
    own = {letter: words(plain(option)) for letter, option in zip(LETTERS, options, strict=False)}
    least = _NEAR if length == len(options) else _VERY_NEAR
    nearest: dict[str, list[re.Match[str]]] = {}
    for entry in list(_ENTRY.finditer(text))[-_MOST_ENTRIES:]:
        given = words(entry["text"])
        if len(given) < _FEWEST_WORDS:
            continue
        shares = sorted((SequenceMatcher(None, given, own[letter]).ratio(), letter) for letter in own)
        (second, _), (share, letter) = shares[-2:]
        if share >= least and share > second and letter not in quoted:
            nearest.setdefault(letter, []).append(entry)
    if len(quoted) + len(nearest) != length or any(len(entries) > 1 for entries in nearest.values()):
        return text
    for letter, [entry] in sorted(nearest.items(), key=lambda item: -item[1][0].start()):
        text = text[: entry.start("text")] + plain(options[LETTERS.index(letter)]) + text[entry.end() :]
    return text
