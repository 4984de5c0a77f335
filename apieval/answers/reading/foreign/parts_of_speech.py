"""Cutting a reply in another language into tokens, each with a one-character symbol for the part that it plays."""

import re
import unicodedata
from functools import cache
from string import punctuation
from typing import NamedTuple

from apieval.answers.reading.languages import Language, also_english, languages
from apieval.answers.reading.text import HIDDEN, lowered

SYMBOLS = {
    "answer": "N",
    "choose": "C",
    "option": "O",
    "right": "R",
    "wrong": "W",
    "negation": "X",
    "link": "I",
    "joiner": "J",
    "filler": "F",
    "hedge": "H",
    "pause": "P",
    "turn": "T",
    "other": "w",
}
# The other symbols are L for a letter, _ for an option's text, w for any other word, and the marks : , . and ?
_MARKS = {"letter": "L", "text": "_", "colon": ":", "comma": ",", "stop": ".", "query": "?", "other": "w"}
# Vowel signs and accents are part of a word, though not of \w.
_IN_A_WORD = r"[\w\u0300-\u036f\u064b-\u0652\u0900-\u0963\u0980-\u09e3]"
_LETTER = r"""[(\["「『«]?(?<![A-Za-z\d∠△])[A-Za-z](?![A-Za-z\d]|\ ?[=+^]|-[A-Za-z]){end}[)\]"」』»]?"""
_PUNCTUATION = str.maketrans(dict.fromkeys(punctuation, " "))


class Token(NamedTuple):
    symbol: str
    start: int
    end: int


def parse(text: str) -> tuple[Language, list[Token]] | None:
    """The language that accounts for most of `text`, and its tokens."""
    present = set(lowered(text).translate(_PUNCTUATION).split())
    # Other scripts join their words or inflect them, so those signs may be anywhere in a word.
    foreign = "" if text.isascii() else " ".join(word for word in present if not word.isascii())
    parses = [
        (language, _tokens(text, language))
        for language, whole, inside in _signs()
        if not whole.isdisjoint(present) or (foreign and any(sign in foreign for sign in inside))
    ]
    return max(parses, key=lambda parsed: _known_length(parsed[1]), default=None)


def has_negation(text: str) -> bool:
    return bool(_negations(ascii_only=text.isascii()).search(text))


def _known_length(tokens: list[Token]) -> int:
    return sum(token.end - token.start for token in tokens if token.symbol.isupper())


def _tokens(text: str, language: Language) -> list[Token]:
    vocabulary = _vocabulary(language)
    tokens = []
    for found in _tokeniser(language).finditer(text):
        word = found[0]
        symbol = _MARKS.get(found.lastgroup or "") or vocabulary.get(lowered(word), "w")
        if symbol == "L" and len(word) == 1 and _is_a_word(word, text[found.end() : found.end() + 20], language):
            symbol = vocabulary.get(word.lower(), "w")
        tokens.append(Token(symbol, *found.span()))
    return tokens


def _is_a_word(letter: str, after: str, language: Language) -> bool:
    if not language.spaced or not re.match(r""" [\w("]""" if letter.islower() else r" \w", after):
        return False
    if letter.islower():
        return True
    # "A ou B" and "A est juste" begin with a letter, "A resposta" with a word.
    follower = _tokeniser(language).match(after, 1)
    part = _vocabulary(language).get(lowered(follower[0])) if follower else None
    return letter in language.letter_words and part not in ("J", "I", "P", "X")


def _listed(words: str) -> list[str]:
    return unicodedata.normalize("NFKC", words).split()


@cache
def _vocabulary(language: Language) -> dict[str, str]:
    # Where a word plays two parts, the first in SYMBOLS wins.
    parts = reversed(SYMBOLS.items())
    return {word.replace("_", " "): symbol for part, symbol in parts for word in _listed(getattr(language, part))}


def _any_of(words: list[str], *, spaced: bool) -> str:
    """A pattern for the longest of `words` that fits. An apostrophe divides words by itself."""
    either = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    return rf"(?:(?<!{_IN_A_WORD})|(?='))(?i:{either})(?:(?<=')|(?!{_IN_A_WORD}))" if spaced else f"(?:{either})"


@cache
def _tokeniser(language: Language) -> re.Pattern[str]:
    # One Latin letter may be a word or an option's letter, which is settled later.
    words = [word for word in _vocabulary(language) if len(word) > 1 or not word.isascii()]
    letter = _LETTER.format(end=r"(?![^\W_])" if language.spaced else "")
    other = f"{_IN_A_WORD}+" if language.spaced else r"[A-Za-z\d]+|\w"
    return re.compile(
        rf"{_any_of(words, spaced=language.spaced)}|(?P<letter>{letter})|(?P<text>(?:[.、:] ?)?{HIDDEN}+)"
        rf"|(?P<colon>[:\]=—–]\s*|(?<= )- )|(?P<comma>[,、،/])|(?P<stop>[.。!;।۔\n])|(?P<query>[?؟])|(?P<other>{other})"
    )


@cache
def _signs() -> list[tuple[Language, set[str], list[str]]]:
    """For each language, the words that make it worth trying: those in ASCII, then the others."""
    signs = []
    for language in languages():
        own = [(max(word.split(), key=len), symbol) for word, symbol in _vocabulary(language).items()]
        whole = {word for word, symbol in own if word.isascii() and symbol in "NCORWTI"} - also_english()
        signs.append((language, whole, [word for word, _ in own if not word.isascii()]))
    return signs


@cache
def _negations(*, ascii_only: bool) -> re.Pattern[str]:
    words: dict[bool, list[str]] = {True: [], False: []}
    for language in languages():
        listed = _listed(f"{language.negation} {language.wrong}")
        words[language.spaced] += [word for word in listed if word.isascii() or not ascii_only]
    return re.compile("|".join(_any_of(listed, spaced=spaced) for spaced, listed in words.items()))
