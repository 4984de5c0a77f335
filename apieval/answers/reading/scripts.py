"""Writing an option's letter in the Latin alphabet, where a reply uses another script's."""

import re
from string import ascii_uppercase as LETTERS

from apieval.answers.reading.languages import CYRILLIC_ORDER, LOOK_ALIKES, OTHER_ORDERS

_BY_SHAPE = {
    letter: latin for order in (CYRILLIC_ORDER, *OTHER_ORDERS) for letter, latin in zip(order, LETTERS, strict=False)
} | LOOK_ALIKES
_BY_ORDER = _BY_SHAPE | dict(zip(CYRILLIC_ORDER, LETTERS, strict=False))
_IN_A_WORD = r"[\w\u0591-\u05c7\u064b-\u0652\u0e31-\u0e4e]"
# Not an initial, nor part of an abbreviation.
_ALONE = re.compile(rf"(?<!{_IN_A_WORD})(?<!\w\.)[{''.join(_BY_SHAPE)}](?!{_IN_A_WORD}|\.\w)")
_OPENS_A_SENTENCE = re.compile(r"""(?:^|[.!?:\n"(«—-]) ?$""")


def with_latin_letters(text: str) -> str:
    # The Cyrillic letter that looks like B comes third, so it is C in a reply that counts in Cyrillic.
    counted = set(_ALONE.findall(text)) & (set(CYRILLIC_ORDER) - LOOK_ALIKES.keys())
    latin = _BY_ORDER if counted else _BY_SHAPE

    def rewritten(found: re.Match[str]) -> str:
        # Three Cyrillic capitals are also words that open a sentence.
        goes_on = re.match(r' [\w«"]', text[found.end() : found.end() + 2])
        a_word = goes_on and _OPENS_A_SENTENCE.search(text[max(0, found.start() - 3) : found.start()])
        return found[0] if a_word else latin[found[0]]

    return _ALONE.sub(rewritten, text)
