"""Recognising the options' own texts in a reply. Texts are compared word for word, never fuzzily."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from string import ascii_uppercase as LETTERS

from apieval.answers.reading.text import HIDDEN, WORD, lowered, plain, readable, words

Letters = set[str]
# "The cube" is "a cube", and "3 times" is "3".
_INESSENTIAL = re.compile(r"^\W*(?:an?|the) (?=\w\w)| times?\W{0,3}$", re.IGNORECASE)
_NAME = re.compile(r"^([A-Z]),? [a-z]", re.MULTILINE)
# Two characters of one word, in a script that has spaces.
_JOINED = re.compile(r"[a-z\dà-ӿ]{2}")


class Options:
    def __init__(self, texts: Iterable[str]) -> None:
        self.texts = dict(zip(LETTERS, texts, strict=False))
        cleaned = {letter: plain(text) for letter, text in self.texts.items()}
        self.words = {letter: own for letter, text in cleaned.items() if (own := words(text))}
        self._essentials = {letter: words(_INESSENTIAL.sub("", cleaned[letter])) for letter in self.words}
        self._cleaned = cleaned

    @cached_property
    def letter_words(self) -> Letters:
        """Capitals that may be words here: "A", "I", and names such as the "C" of "C opens the door"."""
        return {"A", "I", *_NAME.findall("\n".join(self._cleaned.values()))}

    @cached_property
    def label(self) -> str | None:
        """The "point" of options that are only "Point A", "Point B" and so on."""
        nouns = {own[0] if own[1:] == (letter.lower(),) else None for letter, own in self.words.items()}
        return nouns.pop() if len(nouns) == 1 and len(self.words) > 1 else None

    @cached_property
    def begin_with_their_letters(self) -> bool:
        return len(self.words) > 1 and all(own[0] == letter.lower() for letter, own in self.words.items())

    def hidden_in(self, text: str) -> str:
        """`text` at the same length, with the options' texts hidden. Those that could be a letter stay."""
        small = lowered(text)
        for own in sorted((lowered(own).rstrip(".。") for own in self._cleaned.values()), key=len, reverse=True):
            start = small.find(own) if len(own) > 1 else -1
            while start >= 0:
                end = start + len(own)
                if not (_JOINED.match(small, max(0, start - 1)) and start) and not _JOINED.match(small, end - 1):
                    text = text[:start] + HIDDEN * len(own) + text[end:]
                start = small.find(own, end)
        return text

    def distinct(self, letters: Letters) -> Letters:
        """The letters of a repeated candidate are one choice."""
        return set({self.texts.get(letter, letter): letter for letter in sorted(letters, reverse=True)}.values())

    def equal_to(self, span: str) -> Letters:
        exact = words(span)
        loose = words(_INESSENTIAL.sub("", span))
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
        rest = f" {' '.join(words(span))} "
        letters = set()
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


def with_letters(reply: str, labels: Sequence[str], candidates: Sequence[str]) -> str:
    """The reply as if the options had been lettered. The "1" of "Option 1" counts where nothing else can be meant."""
    text = readable(reply)
    options = options_of(tuple(candidates))
    if options.equal_to(text) and text.rstrip(".") not in labels:
        return text
    whole = {label.lower(): letter for label, letter in zip(labels, LETTERS, strict=False) if " " in label}
    short = {label.split()[-1].lower(): letter for label, letter in zip(labels, LETTERS, strict=False)}
    whole |= {f"option {label}": letter for label, letter in short.items()}
    named = "|".join(map(re.escape, sorted(whole, key=len, reverse=True)))
    bare = "|".join(map(re.escape, short))
    pattern = (
        rf"(?<!\w)(?P<whole>{named})(?!\w)"
        rf"|(?:^|(?<=[(\[{{\">])|(?<=\bis )|(?<=: )|(?<=\bor ))(?P<short>{bare})(?=[.:,]?$|[.:,] |[)\]}}\"<]| or )"
    )
    pieces = []
    end = 0
    for found in re.finditer(pattern, options.hidden_in(text), re.IGNORECASE | re.MULTILINE | re.ASCII):
        letter = f"option {whole[found[0].lower()]}" if found["whole"] else short[found[0].lower()]
        pieces += [text[end : found.start()], letter]
        end = found.end()
    return "".join(pieces) + text[end:]
