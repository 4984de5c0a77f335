"""Options with labels of their own, such as "Option 1" or "Sentence A"."""

import re
from collections.abc import Sequence

from apieval.answers.reading.options import options_of
from apieval.answers.reading.text import readable
from apieval.core.question import LETTERS


def with_letters(reply: str, labels: Sequence[str], candidates: Sequence[str]) -> str:
    """The reply as if the options had been lettered. The "1" of "Option 1" counts where nothing else can be meant."""
    text, options = readable(reply), options_of(tuple(candidates))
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
    pieces, end = [], 0
    for found in re.finditer(pattern, options.hidden_in(text), re.IGNORECASE | re.MULTILINE | re.ASCII):
        letter = f"option {whole[found[0].lower()]}" if found["whole"] else short[found[0].lower()]
        pieces += [text[end : found.start()], letter]
        end = found.end()
    return "".join(pieces) + text[end:]
