"""The words and letters of other languages, from answers/languages.toml."""

import re
import tomllib
from functools import cache
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any, NamedTuple

_IN_A_WORD = r"[\w\u0591-\u05c7\u064b-\u0652\u0e31-\u0e4e]"
_OPENS_A_SENTENCE = re.compile(r"""(?:^|[.!?:\n"(«—-]) ?$""")


class Language(NamedTuple):
    """The TOML file explains each field."""

    answer: str
    choose: str
    option: str
    right: str
    wrong: str
    negation: str
    link: str
    joiner: str
    filler: str
    hedge: str
    pause: str
    turn: str
    other: str = ""
    letter_words: str = ""
    spaced: bool = True
    verb_last: bool = False


@cache
def languages() -> list[Language]:
    return [Language(**words) for words in _tables()["languages"].values()]


def also_english() -> set[str]:
    return set(_tables()["also_english"].split())


def with_latin_letters(text: str) -> str:
    """The text with each option's letter in the Latin alphabet."""
    letters = _tables()["letters"]
    look_alikes = {letter: latin for latin, alike in letters["look_alikes"].items() for letter in alike}
    cyrillic = dict(zip(letters["cyrillic_order"], LETTERS, strict=False))
    others = {letter: latin for order in letters["other_orders"] for letter, latin in zip(order, LETTERS, strict=False)}
    latin = cyrillic | others | look_alikes
    # Not an initial, nor part of an abbreviation.
    alone = re.compile(rf"(?<!{_IN_A_WORD})(?<!\w\.)[{''.join(latin)}](?!{_IN_A_WORD}|\.\w)")
    # The Cyrillic letter that looks like B comes third, so it is C in a reply that counts in Cyrillic.
    if set(alone.findall(text)) & (cyrillic.keys() - look_alikes.keys()):
        latin |= cyrillic

    def rewritten(found: re.Match[str]) -> str:
        # Three Cyrillic capitals are also words that open a sentence.
        goes_on = re.match(r' [\w«"]', text[found.end() : found.end() + 2])
        a_word = goes_on and _OPENS_A_SENTENCE.search(text[max(0, found.start() - 3) : found.start()])
        return found[0] if a_word else latin[found[0]]

    return alone.sub(rewritten, text)


@cache
def _tables() -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parents[1] / "languages.toml").read_text(encoding="utf-8"))
