"""Joining the pieces of a streamed text, unless they show that the stream repeats itself."""

from collections.abc import Sequence
from itertools import groupby, pairwise


class Ambiguous(Exception):
    """The events can be read as two different texts. The message says how."""


def joined(pieces: Sequence[str]) -> str:
    """A model may write one token twice, as in 11, so only a pattern that covers the whole text counts."""
    pieces = [piece for piece in pieces if piece]
    text = "".join(pieces)
    if len(pieces) < 2 or not pieces[0].strip():
        return text
    has_words = any(map(str.isalpha, text))
    if has_words and all(len(list(run)) % 2 == 0 for _, run in groupby(pieces)):
        raise Ambiguous("each piece of the text came twice")
    if pieces[-1] != pieces[0] and all(later.startswith(earlier) for earlier, later in pairwise(pieces)):
        raise Ambiguous("each piece of the text begins with the one before")
    if (has_words or len(pieces) > 2) and text == 2 * pieces[-1]:
        raise Ambiguous("the last piece of the text repeats all the others")
    return text


def restated(whole: str, pieces: Sequence[str]) -> str:
    """The text of a stream that also states it whole. Pieces may be lost or repeated, but may not say more."""
    pieces = [piece for piece in pieces if piece]
    if not whole.strip():
        return joined(pieces) or whole
    words = [piece.strip() for piece in pieces if piece.strip()]
    bare = whole.strip()
    spans_them = not words or (bare.startswith(words[0]) and bare.endswith(words[-1]))
    if not spans_them and bare in "".join(pieces):
        raise Ambiguous("the final text lacks a part of what was streamed")
    return whole
