"""Reading a sequence of options, or the positions of clips, from a reply."""

import ast
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase as LETTERS
from typing import Any

from apieval.scoring import text as reply_text
from apieval.scoring.text import Reading, clean, sentences, without_thoughts, words

_ARROW = r"-+>|=>|[→⇒➔⟶>]|\\(?:to|rightarrow)\b"
_SEPARATOR = re.compile(rf"(?:\s*(?:[,;、|]|{_ARROW}|\b(?:and|then|followed by|finally)\b))+\s*", re.IGNORECASE)
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_LISTED = re.compile(
    r"\s*(?:[-•]\s*)?(?:(?:clip|action|event|step|position) ?)?#?(\d+)\s*[.):-]\s*(.+)|\s*[-•]\s*(.+)", re.I
)
_DRESSED_LETTER = re.compile(r"""[\s"'(]*([A-Z])(?:["').:]+|\s*$|\s+(?=[-–(]))|[\s"'(]*([a-z])[\s"').]*$""")
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth".split()
_CARDINALS = "one two three four five six seven eight nine ten".split()
_UNIT = "(?:clip|event|segment|scene|action|video|position|one)"
_POSITION = re.compile(
    rf"(?<![\w.:])(\d{{1,3}})(?:st|nd|rd|th)?\b(?![.:]\d| (?:\w+ )?(?:{_UNIT}s|frames|seconds|times)\b)"
    rf"|\b({'|'.join(_ORDINALS)})(?= {_UNIT}\b|\W*$|, (?:{'|'.join(_ORDINALS)})| and )"
    rf"|\b(?:clip|position|number) ({'|'.join(_CARDINALS)})\b",
    re.IGNORECASE,
)
_NOT_A_POSITION = re.compile(r"\b(?:out of|of the|of|frames?|from) \d+\b(?!st|nd|rd|th)", re.IGNORECASE)
_VERDICT = re.compile(
    r"^(?:therefore|thus|so|hence)\b|odd|anomal|outlier|exception|differ|break|interrupt|disrupt|belong|stands? out"
    r"|\bfit\b|\bit(?: is|'s)\b",
    re.IGNORECASE,
)
_HEDGE = re.compile(
    r"\bor\b|\?|\b(?:cannot|can't|unable|not sure)\b|\bnot (?:in )?(?:clip |position )?\d", re.IGNORECASE
)


@dataclass(frozen=True)
class Wanted:
    """The kind of list that answers a question."""

    length: int
    # Empty where the answer is positions.
    options: Sequence[str] = ()
    asked: Sequence[str] = ()

    @cached_property
    def letters_by_name(self) -> dict[tuple[str, ...], str]:
        return {words(name): letter for letter, name in reversed(list(zip(LETTERS, self.options, strict=False)))}

    def item(self, text: str) -> Any:
        """The one letter or position that `text` is, or None."""
        if not self.options:
            found = _positions(text)
            return found[0] if len(found) == 1 else None
        if (lettered := _DRESSED_LETTER.match(text)) and not words(text[lettered.end() :]):
            return (lettered[1] or lettered[2]).upper()
        if by_name := self.letters_by_name.get(words(text)):
            return by_name
        if lettered and lettered[1]:
            named = self.letters_by_name.get(words(text[lettered.end() :]))
            return lettered[1] if named in (None, lettered[1]) else None
        if after := re.fullmatch(r"(.*)(?:\(([A-Z])\)|[:-] ([A-Z]))\W*", text):
            letter = after[2] or after[3]
            return letter if self.letters_by_name.get(words(after[1]), letter) == letter else None
        return None

    def items(self, text: str) -> list[Any] | None:
        """`text` as nothing but a list."""
        if self.options and re.fullmatch(r"\s*[A-Z](?:[ -]+[A-Z])+\W*", text):
            return re.findall("[A-Z]", text)
        if not self.options and re.fullmatch(r"[\d\s]{1,200}\.?", text):
            return [int(number) for number in re.findall(r"\d+", text)] or None
        pieces = [piece for piece in re.split(f"({_SEPARATOR.pattern})", text.strip(), flags=re.I)][:200]
        found, start = [], 0
        while start < len(pieces):
            # A name may itself hold "and" or a comma, so try it with its next pieces first.
            stop = next((s for s in (start + 5, start + 3) if self._is_name("".join(pieces[start:s]))), start + 1)
            if words(piece := "".join(pieces[start:stop])):
                found.append(self.item(piece))
            start = stop + 1
        return found if found and None not in found else None

    def _is_name(self, text: str) -> bool:
        found = words(text)
        return (
            bool(self.options)
            and len(found) > 2
            and (found in self.letters_by_name or found[1:] in self.letters_by_name)
        )


def _positions(text: str) -> list[int]:
    return [
        int(number) if number else (_ORDINALS if ordinal else _CARDINALS).index((ordinal or cardinal).lower()) + 1
        for number, ordinal, cardinal in _POSITION.findall(_NOT_A_POSITION.sub("", text))
    ]


Found = list[Any] | None
# The reply offers several answers, or one that cannot be trusted.
_UNCLEAR: list[Any] = [None]


def _bracketed(text: str, wanted: Wanted) -> Found:
    """The last list in brackets: an earlier one is a draft."""
    lists = [(found, items) for found in _BRACKETS.finditer(text) if (items := wanted.items(found[1]))]
    if not lists:
        return None
    if len(lists) > 1 and wanted.length > 1 and all(len(items) == 1 for _, items in lists):
        return None if len(lists) != wanted.length else _by_action(text, wanted) or [items[0] for _, items in lists]
    last, items = lists[-1]
    if len(lists) > 1 and re.fullmatch(r"\W*or\b.{0,20}", text[lists[-2][0].end() : last.start()], re.DOTALL):
        return _UNCLEAR
    return items


def _by_action(text: str, wanted: Wanted) -> Found:
    """A position beside the name of each action asked, in whatever order the reply gives them."""
    places: dict[str, int] = {}
    for line in sentences(re.sub(r"(?m)^\W*\d+[.)] ", "", text)):
        for clause in [line] if len(_positions(line)) == 1 else re.split(r"[,;]|\band\b|\bwhile\b", line):
            named = [name for name in wanted.asked if f" {' '.join(words(name))} " in f" {' '.join(words(clause))} "]
            if named and len(found := _positions(clause)) == 1 and not _HEDGE.search(clause):
                places[max(named, key=len)] = found[0]
    return [places[name] for name in wanted.asked] if wanted.asked and len(places) == len(wanted.asked) else None


def _lines(text: str, wanted: Wanted) -> Found:
    """The last block of numbered or bulleted lines, or of lines that each hold one item and nothing else."""
    blocks: list[list[Any]] = [[]]
    for line in filter(str.strip, text.splitlines()):
        listed = _LISTED.fullmatch(line)
        if listed and listed[1] == "1":
            blocks.append([])
        if listed:
            blocks[-1].append(wanted.item(listed[2] or listed[3]))
        elif len(words(line)) == 1 or (wanted.options and wanted.item(line)):
            blocks[-1].append(wanted.item(line))
        elif blocks[-1]:
            blocks.append([])
    last = next((block for block in reversed(blocks) if any(block)), [])
    echoes_options = len(last) == len(wanted.options) > wanted.length
    return last if len(last) > 1 and None not in last and not echoes_options and wanted.length > 1 else None


def _inline(text: str, wanted: Wanted) -> Found:
    """The last sentence that is, or ends in, a list."""
    for line in reversed(text.splitlines()):
        for sentence in [line, *reversed(sentences(line))]:
            if _HEDGE.search(sentence):
                continue
            starts = [0, *(lead.end() for lead in re.finditer(r":|\b(?:is|are|be|shows?|see|was|were)\b", sentence))]
            for start in starts[:20]:
                items = wanted.items(sentence[start:])
                bare = start == 0 and sentence == text
                if items and wanted.options and (len(items) > 1 or bare or (wanted.length == 1 and line == text)):
                    return items
                if items and not re.search(r"[^\W\d]", re.sub(rf"(?i){_UNIT}s?|and|then", "", sentence[start:])):
                    if bare or (len(items) == wanted.length and text.endswith(sentence) and not _LISTED.match(line)):
                        return items
    return None


def _in_prose(text: str, wanted: Wanted) -> Found:
    """The reply names exactly as many items as were asked for, or does so in its verdict."""
    if wanted.options:
        marked = re.findall(r"\(([A-Z])\)", text)
        reordering = re.search(r"\b(?:after|before|preced|earlier|not)", text, re.IGNORECASE) and wanted.length > 1
        return marked if len(marked) == wanted.length and not reordering and not _HEDGE.search(text) else None
    found = _positions(text)
    if len(set(found)) == wanted.length and not _HEDGE.search(text):
        return list(dict.fromkeys(found))
    for sentence in reversed(sentences(text)):
        for clause in [sentence, *reversed(re.split(r"[;:]|, (?=but|while|so|whereas|and clip)", sentence))]:
            if _VERDICT.search(clause.strip()) and len(found := _positions(clause)) == wanted.length:
                return _UNCLEAR if _HEDGE.search(sentence) else found
    return None


_FORMS: dict[str, Callable[[str, Wanted], Found]] = {
    "bracketed": _bracketed,
    "by-action": _by_action,
    "lines": _lines,
    "inline": _inline,
    "prose": _in_prose,
}
_ANNOUNCEMENTS = {
    "json": reply_text.json_answers,
    "tagged": reply_text.tagged_answers,
    "boxed": reply_text.boxed_answers,
    "stated": reply_text.stated_answers,
}


def _attempts(text: str, wanted: Wanted) -> Iterator[tuple[str, Found]]:
    if whole := _BRACKETS.fullmatch(text):
        yield "bracketed", wanted.items(whole[1])
    for name, spans in _ANNOUNCEMENTS.items():
        for span in spans(text):
            # A list in brackets further on is a correction of the one announced.
            later = _bracketed(span, wanted)
            if later and (span.startswith("[") or len(later) == wanted.length):
                yield name, later
            head = span.strip().partition("\n\n")[0]
            for part in (head.partition("\n")[0], *sentences(head)[:1]):
                if _HEDGE.search(part) and _positions(part) and not wanted.options:
                    yield name, _UNCLEAR
                if (
                    not _LISTED.match(part)
                    and (items := wanted.items(part))
                    and ("\n" not in head or len(items) == wanted.length)
                ):
                    yield name, _by_action(head, wanted) or items
            yield name, _by_action(head, wanted) or _lines(head, wanted)
    for name, form in _FORMS.items():
        yield name, form(text, wanted)


def read_list(reply: str, wanted: Wanted) -> Reading:
    for rule, found in _attempts(clean(without_thoughts(reply)), wanted):
        if found:
            return Reading(None if None in found else found, rule)
    return Reading(None, None)


def read_strictly(reply: str, kind: str) -> Reading:
    """The rule of VECTOR's authors, for comparing with their paper."""
    bracket = re.search(r"\[[^\]]{0,2000}\]", reply)
    if kind == "sequence":
        try:
            with warnings.catch_warnings(action="ignore"):
                items = ast.literal_eval(bracket[0]) if bracket else []
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            items = []
        return Reading([str(item) for item in items] or None, "strict")
    numbers = [int(n) for n in re.findall(r"\d{1,18}", bracket[0] if bracket and kind == "positions" else reply)]
    return Reading((numbers if kind == "positions" else numbers[:1]) or None, "strict")
