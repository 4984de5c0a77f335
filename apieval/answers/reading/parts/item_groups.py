"""Finding the items of a list in text, and joining neighbours into groups: "C, A and K", "clips 3 and 1"."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from string import ascii_uppercase as LETTERS
from typing import NamedTuple

from apieval.answers.reading.text import NUMBER_WORDS, WORD, plain, words

# A letter, a position, or None for one that cannot be trusted.
Item = str | int | None
ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
UNIT = "(?:clip|event|segment|scene|action|video|position)"

# "A" and "I" before a word are words, unless that word goes on with a list.
_LETTER = re.compile(
    r"(?<![A-Za-z\d/])(?<![A-Za-z]')(?![AI] (?!(?:and|or|then|followed|is)\b)[a-z])[A-Z](?![A-Za-z\d/]|['-][a-z])",
)
_ORDINAL = "|".join(ORDINALS)
_NOT_A_POSITION = rf"""
    \b(?:frames?|of(?:\ the)?|step)\ [\[(]?\d+\b(?:(?:,\ |\ ?[-–]\ ?|\ to\ )\d+)*  # frames 1-8, out of 4
  | \b\d++(?:[-–]\d++)?\ ?(?:[a-z]+\ )??(?:{UNIT}s|frames?|images?|seconds|s|times)\b  # 4 clips
  | \b\d++(?:[.:]\d+)+ | (?<!\w)-\d+  # 2.5, 0:30, -1
"""
_POSITION = re.compile(
    rf"""{_NOT_A_POSITION}
      | (?:\b{UNIT}s?\ (?:number\ )?)?(?<![A-Za-z\d])(?P<digits>\d\d?)
            (?:(?:st|nd|rd|th)(?:\ {UNIT})?|个)?(?![A-Za-z\d])  # 3, clip 3, 3rd clip
      | \b(?:the\ )?(?P<ordinal>{_ORDINAL})(?<!\ba\ second)
            (?:\ (?:{UNIT}|one)\b | (?=\ (?:and|or)\b|[.\])]|$|,\ (?:{_ORDINAL})))  # the third clip; not "First, I"
      | (?:\b(?:{UNIT}|number)\ |^(?=\w+\.?$))(?P<word>{"|".join(NUMBER_WORDS)})\b  # clip three
    """,
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)
# What may stand between the items of a group: marks, joining words, numbering and remarks in round brackets.
_SEPARATOR = re.compile(
    r"(?:\([^()\n]{2,60}\)|\d\d?[.)]|[ ,;、|→>\-–\"'()]|\b(?:and|then|followed by|next|finally|lastly|clip)\b){1,16}"
)
_ALTERNATIVE = re.compile(r"[\W_]{0,4}(?:\bor(?: maybe| possibly| perhaps)?\b|或)[\W_]{0,4}")
_LABELLING = re.compile(r"""["']?(?:[.:)] ?| [-–(]| ) ?["']?""")


class ItemGroup(NamedTuple):
    """Items that stand together. A lone item is a group of one."""

    start: int
    end: int
    items: list[Item]


def find_groups(text: str, options: Sequence[str]) -> list[ItemGroup]:
    """The groups of letters and class names or, without options, of positions."""
    groups: list[ItemGroup] = []
    for item in _options_in(text, options) if options else _positions_in(text):
        gap = text[groups[-1].end : item.start] if groups else "\n"
        if _ALTERNATIVE.fullmatch(gap):
            groups[-1] = ItemGroup(groups[-1].start, item.end, [*groups[-1].items[:-1], None])
        elif len(gap) < 80 and _SEPARATOR.fullmatch(gap):
            groups[-1] = ItemGroup(groups[-1].start, item.end, groups[-1].items + item.items)
        else:
            groups.append(item)
    return groups


def find_names(text: str, names: Sequence[str]) -> Iterator[ItemGroup]:
    """Each of `names` in the text, as its letter. The longest wins: "ironing hair" is not "ironing"."""
    by_first_word = _by_first_word(tuple(names))
    spans = [word.span() for word in WORD.finditer(text)]
    found = words(text)
    index = 0
    while index < len(found):
        for name, letter in by_first_word.get(found[index], ()):
            if found[index : index + len(name)] == name:
                yield ItemGroup(spans[index][0], spans[index + len(name) - 1][1], [letter])
                index += len(name) - 1
                break
        index += 1


@lru_cache(maxsize=256)
def _by_first_word(names: tuple[str, ...]) -> dict[str, list[tuple[tuple[str, ...], str]]]:
    forms = list(zip(map(_full_and_short, names), LETTERS, strict=False))
    uses = Counter(short for (_, short), _ in forms)
    spellings = [(full, letter) for (full, _), letter in forms]
    # A name may lose its bracket, as in "curling (sport)", where that leaves no doubt.
    spellings += [(short, letter) for (full, short), letter in forms if short != full and uses[short] == 1]
    index: dict[str, list[tuple[tuple[str, ...], str]]] = {}
    for name, letter in sorted(spellings, key=lambda spelling: -len(spelling[0])):
        if name:
            index.setdefault(name[0], []).append((name, letter))
    return index


@lru_cache(maxsize=4096)
def _full_and_short(name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return words(plain(name)), words(name.partition(" (")[0])


def _options_in(text: str, options: Sequence[str]) -> list[ItemGroup]:
    """Letters and names in order, with "C. ironing" and "ironing (C)" as one item each."""
    names = list(find_names(text, options))
    in_a_name = {index for name in names for index in range(name.start, name.end)}
    letters = [
        ItemGroup(*found.span(), [found[0]]) for found in _LETTER.finditer(text) if found.start() not in in_a_name
    ]
    items: list[ItemGroup] = []
    unpaired: ItemGroup | None = None
    for item in sorted(names + letters, key=lambda group: group.start):
        if unpaired and _label_each_other(unpaired, item, text):
            items[-1] = ItemGroup(unpaired.start, item.end, item.items if item.items == unpaired.items else [None])
            unpaired = None
        else:
            items.append(unpaired := item)
    return items


def _label_each_other(first: ItemGroup, second: ItemGroup, text: str) -> bool:
    one_is_a_letter = (first.end - first.start == 1) != (second.end - second.start == 1)
    return one_is_a_letter and bool(_LABELLING.fullmatch(text[first.end : second.start].replace(") (", " (")))


def _positions_in(text: str) -> Iterator[ItemGroup]:
    for found in _POSITION.finditer(text):
        if found["digits"]:
            yield ItemGroup(*found.span(), [int(found["digits"])])
        elif (ordinal := (found["ordinal"] or "").casefold()) in ORDINALS:
            yield ItemGroup(*found.span(), [ORDINALS.index(ordinal) + 1])
        elif number := NUMBER_WORDS.get((found["word"] or "").casefold()):
            yield ItemGroup(*found.span(), [int(number)])
