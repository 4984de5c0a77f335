"""Recognising the options' own texts in a reply. Texts are compared word for word, never fuzzily."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from string import ascii_uppercase as LETTERS

from apieval.answers.reading.text import WORD, plain, words

Letters = set[str]
# "The cube" is "a cube", and "3 times" is "3".
_INESSENTIAL = re.compile(r"^\W*(?:an?|the) (?=\w\w)| times?\W{0,3}$", re.IGNORECASE)


class Options:
    def __init__(self, texts: Iterable[str]) -> None:
        self.texts = dict(zip(LETTERS, texts, strict=False))
        cleaned = {letter: plain(text) for letter, text in self.texts.items()}
        self.words = {letter: own for letter, text in cleaned.items() if (own := words(text))}
        self._essentials = {letter: words(_INESSENTIAL.sub("", cleaned[letter])) for letter in self.words}

    def distinct(self, letters: Letters) -> Letters:
        """The letters of a repeated candidate are one choice."""
        return set({self.texts.get(letter, letter): letter for letter in sorted(letters, reverse=True)}.values())

    def equal_to(self, span: str) -> Letters:
        exact, loose = words(span), words(_INESSENTIAL.sub("", span))
        return {letter for letter, own in self.words.items() if own == exact} or {
            letter for letter, own in self._essentials.items() if own == loose
        }

    def opening(self, span: str) -> Letters:
        """The longest options that `span` begins with."""
        found = words(span)
        fits = {letter: len(own) for letter, own in self.words.items() if found[: len(own)] == own}
        return {letter for letter, length in fits.items() if length == max(fits.values())}

    def after(self, letter: str, span: str) -> str:
        """`span` without the option's text, if it begins with that."""
        if letter not in self.opening(span):
            return span
        *_, last = islice(WORD.finditer(span), len(self.words[letter]))
        return span[last.end() :]

    def mentioned_in(self, span: str) -> tuple[Letters, str]:
        """The options anywhere in `span`, and its other words."""
        rest, letters = f" {' '.join(words(span))} ", set()
        # Longest first, and struck out once found, so that "clockwise" is not found inside "anti-clockwise".
        for own in sorted(dict.fromkeys(self.words.values()), key=len, reverse=True):
            phrase = " ".join(own)
            an_everyday_word = phrase in ("yes", "no") or (len(phrase) == 1 and phrase.isalpha())
            if f" {phrase} " in rest and not an_everyday_word:
                letters |= {letter for letter, other in self.words.items() if other == own}
                rest = rest.replace(f" {phrase} ", " _ ")
        return letters, rest


@lru_cache(maxsize=1024)
def options_of(texts: tuple[str, ...]) -> Options:
    return Options(texts)
