"""Reading a sequence of options, or the positions of clips, from a reply.

The first rule to find a list decides. A list with an untrusted item, such as "B or C", is no answer; one of the wrong
length is an answer, for partial credit.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase as LETTERS

from apieval.answers.reading.foreign.translation import in_english
from apieval.answers.reading.parts import answer_markers
from apieval.answers.reading.parts.item_groups import ORDINALS, UNIT, Item, ItemGroup, find_groups, find_names
from apieval.answers.reading.parts.loose_names import own_numbers, with_exact_quotations, with_letters_for_numbers
from apieval.answers.reading.text import Reading, is_finished, lines, readable, sentence_before, sentences, words

Items = list[Item]
# Bounds the work on a reply that loops.
MOST_GROUPS = 60

# The usual replies, free or constrained, skip the rules that would read them the same.
_USUAL = r"""(?P<json>\{{"answer": ?)?(?:\[(?:["']?{0}["']?, ?){{0,30}}["']?{0}["']?\]|"?{0}"?)(?(json)\}})"""
_USUAL_LETTERS, _USUAL_NUMBERS = re.compile(_USUAL.format("[A-Z]")), re.compile(_USUAL.format(r"\d\d?"))
_ANSWER_LINE = re.compile(r"(?i:(?:final )?answer): (\[.*\])")
_OTHER_ANNOUNCEMENT = re.compile(r"""[<\\]|\[\[|["']\s*:""")
_NUMBERING = re.compile(r"^(\d\d?)[.)] ", re.MULTILINE)
_LINE_LABEL = re.compile(
    rf"^\W{{0,3}}(?:(?:{UNIT}|step) #?)?(?:(?P<number>\d\d?)(?![\d.:]\d)|(?P<ordinal>{'|'.join(ORDINALS)}))\b",
    re.IGNORECASE | re.MULTILINE,
)
# A run that follows one of these is mentioned, not given as the answer.
_DISOWNED = re.compile(
    r"""\b(?: not(?:\ \w+)? | isn't | left\ out | other\ \w+\ are | alternative(?:ly|\ \w+\ be|\ is)?
            | than | unlike | from | (?:belong|fit|compared)s?\ with
            | (?<!in\ )between | after | before | preceded\ by
            | format | example | e\.g | options\ are | (?:draft|guess|answer)\ was
            | (?:whole|full|entire|complete)\ (?:\w+\ )?(?:order|sequence)(?:\ is)?
        )[\s:.,\[("']*$""",
    re.IGNORECASE | re.VERBOSE,
)
_HEDGE = re.compile(r"\?|\b(?:if|whether|either|cannot|can't|unable|not sure)\b", re.IGNORECASE)
_STANDS_OUT = r"(?:odd|anomal|outlier|exception|differ|breaks?\b|broken|interrupt|disrupt|deviat|stands? out)"
_VERDICT = re.compile(
    rf"^(?:therefore|thus|so|hence)\b|\bit(?: is|'s) (?:the|clip|\d)|\b{_STANDS_OUT}"
    r"|(?:not|n't) (?:belong|fit|match|follow)",
    re.IGNORECASE,
)
_NO_VERDICT = re.compile(rf"(?:\bnot|n't|\bno) (?:\w+ )?{_STANDS_OUT}")
_CONCLUSION = re.compile(r"\b(?:therefore|thus|so|hence|the (?:odd|outlier|exception|anomaly))\b", re.IGNORECASE)


@dataclass(frozen=True)
class Wanted:
    """The kind of list that answers a question."""

    length: int
    # Empty where the answer is positions.
    options: Sequence[str] = ()
    # The actions whose positions are asked for, in order.
    asked: Sequence[str] = ()


class Passage:
    """A reply, or a part of one, with the groups of items in it."""

    def __init__(self, text: str, wanted: Wanted) -> None:
        self.source = text
        self.wanted = wanted

    @cached_property
    def text(self) -> str:
        """Rewritten so that every way to write a list leaves its items on one line, as capitals or numbers."""
        text = re.sub(r"\[[^\[\]]*\]", lambda bracket: " ".join(bracket[0].split()), self.source)
        text = re.sub(r"(?<=\[\w)\](\W{0,3})\[(?=\w\])", r"\1 ", text)  # [C], [A]
        if not self.wanted.options:
            numbered = {"1", "2"} <= set(_NUMBERING.findall(text))
            return _NUMBERING.sub("- ", text) if numbered else text
        text = re.sub(r"(?m)(?:^|\[)\W{0,3}(?:[a-z]\b\W{0,5}?){1,30}(?:$|\])", lambda small: small[0].upper(), text)
        return re.sub(r"(?m)(?:^|(?<=\[))[A-Z]{3,}(?=\]|\.?$)", self._spelt_out, text)

    def _spelt_out(self, word: re.Match[str]) -> str:
        valid = set(word[0]) & set(LETTERS[: len(self.wanted.options)])
        return " ".join(word[0]) if len(valid) == len(word[0]) == self.wanted.length else word[0]

    @cached_property
    def groups(self) -> list[ItemGroup]:
        groups = find_groups(self.text, self.wanted.options)[-MOST_GROUPS:]
        return [group for group in groups if not _DISOWNED.search(self.text[max(0, group.start - 40) : group.start])]

    def before(self, group: ItemGroup) -> str:
        return self.text[: group.start].rpartition("\n")[2]

    def after(self, group: ItemGroup) -> str:
        return self.text[group.end :].partition("\n")[0]

    def fits(self, group: ItemGroup) -> bool:
        return len(group.items) == self.wanted.length

    def is_bracketed(self, group: ItemGroup) -> bool:
        closed = re.match(r"""(?: \([^()]*\))?["'), ]*(?:\]|$)""", self.after(group))
        return bool(closed) and self.before(group).rstrip("\"'( ").endswith("[")

    def is_alone(self, group: ItemGroup) -> bool:
        """Nothing else is on its line, and it is not a heading."""
        return not re.search(r"\w", self.before(group)) and not re.search(r"[\w:?]", self.after(group))

    def ends_the_text(self, group: ItemGroup) -> bool:
        return not re.search(r"\w", self.text[group.end :])


Rule = Callable[[Passage], Items]


def read_list(reply: str, wanted: Wanted) -> Reading:
    if usual := _read_usual(reply, wanted):
        return usual
    text = readable(reply)
    stated = _ANSWER_LINE.fullmatch(text.rpartition("\n")[2])
    usual = _read_usual(stated[1], wanted) if stated and not _OTHER_ANNOUNCEMENT.search(text) else None
    if usual and len(usual.prediction) == wanted.length:
        return usual._replace(rule="stated")
    text = in_english(text, text, letters=False)
    if wanted.options:
        text = with_letters_for_numbers(text, wanted.options, wanted.length)
        text = with_exact_quotations(text, wanted.options, wanted.length)
    name, items = _first_to_find(RULES, Passage(text, wanted))
    return Reading(items if items and None not in items else None, name)


def _read_usual(text: str, wanted: Wanted) -> Reading | None:
    if not (usual := (_USUAL_LETTERS if wanted.options else _USUAL_NUMBERS).fullmatch(text)):
        return None
    found = re.findall("[A-Z]", text) if wanted.options else [int(n) for n in re.findall(r"\d+", text)]
    return Reading(found, "json" if usual["json"] else "set-apart")


def _first_to_find(rules: dict[str, Rule], passage: Passage) -> tuple[str | None, Items]:
    for name, rule in rules.items():
        if items := rule(passage):
            return name, items
    return None, []


def _inside(find: Callable[[str], str | None]) -> Rule:
    """The rule that reads only the part of a reply that `find` gives."""

    def rule(passage: Passage) -> Items:
        if not (part := find(passage.source)):
            return []
        return _first_to_find(_PLAIN_RULES, Passage(readable(part), passage.wanted))[1]

    return rule


def _stated(passage: Passage) -> Items:
    for span in answer_markers.statements(passage.source):
        # A blank line ends the statement, unless it lies between the entries of a list.
        paragraph = re.split(r"\n\n(?![-•] |[2-9][.)] |\w$)", span, flags=re.MULTILINE)[0]
        if items := _opening(Passage(paragraph, passage.wanted)):
            # A full list in brackets further on corrects the one stated.
            onward = Passage(passage.source[passage.source.rfind(span) :], passage.wanted)
            later = [group for group in onward.groups if onward.is_bracketed(group) and onward.fits(group)]
            return later[-1].items if later else items
    return []


def _opening(paragraph: Passage) -> Items:
    if not paragraph.groups:
        return []
    first = paragraph.groups[0]
    # "Clip 1 shows..." or "Clip 1:", with more clips to come, opens a description.
    describes = len(first.items) == 1 < len(paragraph.groups) and re.match(
        r":| (?!because|since)\w", paragraph.after(first)
    )
    opens = not words(paragraph.text[: first.start]) and not describes
    if opens and paragraph.fits(first):
        return first.items
    # A short run followed by a comma has stopped at something unreadable.
    short = first.items if opens and not re.match(r"[\"')]*, ", paragraph.after(first)) else []
    return _by_action(paragraph) or _bare_lines(paragraph) or _numbered(paragraph) or short


def _set_apart(passage: Passage) -> Items:
    """The last list in brackets, on a line of its own, or after "the order is". An earlier one is a draft."""
    if _bare_lines(passage):
        return []
    for group in reversed(passage.groups):
        bracketed = passage.is_bracketed(group)
        alone = passage.is_alone(group)
        last = passage.ends_the_text(group)
        if passage.fits(group) and (
            bracketed or re.search(r"(?i)(?:order|sequence)(?: is:?|:) $", passage.before(group))
        ):
            return group.items
        # In the middle of a reply, "Clip 2" alone on a line is a heading.
        heading = (
            len(group.items) == 1 and not last and (group.start > 0 or group.items == [1]) and len(passage.groups) > 1
        )
        if alone and passage.fits(group) and not heading:
            return group.items
        if alone and last and (bracketed or len(group.items) > 1 or len(lines(passage.text)) == 1):
            return group.items
    return []


def _by_action(passage: Passage) -> Items:
    """A position beside the name of each action asked, in whatever order the reply gives them."""
    asked = passage.wanted.asked
    if not asked or passage.wanted.options:
        return []
    # A numbered list longer than the question's is a list of the clips.
    lists_clips = len(_NUMBERING.findall(passage.source)) > len(asked)
    places: dict[Item, Item] = {}
    for sentence in sentences(_NUMBERING.sub(r"\1: ", passage.source) if lists_clips else passage.text)[-MOST_GROUPS:]:
        if whole := _paired(sentence, passage.wanted):
            places.update(whole)
        elif not _HEDGE.search(sentence):
            for clause in re.split(r"[,;]|(?<=\)) and ", sentence)[:12]:
                places.update(_paired(clause, passage.wanted))
    return [places[letter] for letter in sorted(places, key=str)] if len(places) == len(asked) else []


def _paired(text: str, wanted: Wanted) -> dict[Item, Item]:
    """The positions of the actions named, by their letters in `asked`, where there are as many of each."""
    names = [name.items[0] for name in find_names(text, wanted.asked)]
    places = _all_items(Passage(text, wanted)) if names and not _HEDGE.search(text) else []
    return dict(zip(names, places, strict=True)) if len(names) == len(places) else {}


def _bare_lines(passage: Passage) -> Items:
    """The reply ends on lines that each hold one item and nothing else."""
    items: Items = []
    end = len(passage.text)
    for group in reversed(passage.groups):
        if len(group.items) > 1 or not passage.is_alone(group) or words(passage.text[group.end : end]):
            break
        items = group.items + items
        end = group.start
    return items if len(items) > 1 and not _echoes_options(items, passage.wanted) else []


def _numbered(passage: Passage) -> Items:
    """The last series of numbered or bulleted entries that each name one option."""
    if not passage.wanted.options:
        return []
    text = passage.text
    labels = (list(_LINE_LABEL.finditer(text)) or list(re.finditer(r"(?m)^[-•] ", text)))[-MOST_GROUPS:]
    series: list[Items] = []
    previous = None
    for label, end in zip(labels, [*(label.start() for label in labels[1:]), len(text)], strict=False):
        number = _number_of(label)
        if not series or (number is not None and number - 1 != previous):
            series.append([])
        previous = number
        groups = [group for group in passage.groups if label.start() <= group.start < end]
        named = {item for group in groups if "\n" not in text[groups[0].start : group.start] for item in group.items}
        series[-1].append(named.pop() if len(named) == 1 else None)
    items = next((items for items in reversed(series) if len(items) > 1 and any(items)), [])
    return [] if _echoes_options(items, passage.wanted) else items


def _number_of(label: re.Match[str]) -> int | None:
    parts = label.groupdict()
    if (ordinal := (parts.get("ordinal") or "").casefold()) in ORDINALS:
        return ORDINALS.index(ordinal) + 1
    return int(parts["number"]) if parts.get("number") else None


def _echoes_options(items: Items, wanted: Wanted) -> bool:
    return len(items) == len(wanted.options) > wanted.length


def _verdict(passage: Passage) -> Items:
    """The clip that the reply calls the exception. Where it calls several so, only a conclusion can settle it."""
    if passage.wanted.options or passage.wanted.length > 1 or passage.wanted.asked:
        return []
    parts = sentences(passage.text)[-MOST_GROUPS:]
    concluded = _singled_out(parts[-1], passage.wanted) if parts and _CONCLUSION.search(parts[-1]) else []
    clips = set(concluded) or {clip for sentence in parts for clip in _singled_out(sentence, passage.wanted)}
    return [None] if len(clips) > 1 else list(clips)


def _singled_out(sentence: str, wanted: Wanted) -> Items:
    if _HEDGE.search(sentence):
        return []
    clauses = re.split(r"; |,? (?=(?:but|while|whereas|so|because|since)\b)|, (?=and [a-z])", sentence)[-6:]
    verdicts = [
        Passage(clause, wanted) for clause in clauses if _VERDICT.search(clause) and not _NO_VERDICT.search(clause)
    ]
    return [group.items[0] for verdict in verdicts for group in verdict.groups if len(group.items) == 1]


def _in_prose(passage: Passage) -> Items:
    """As many items as were asked for: all that the reply names, or a run that ends it, or one that opens it."""
    if not (groups := passage.groups) or _HEDGE.search(sentence_before(passage.text, groups[-1].start)):
        return []
    first = groups[0]
    last = groups[-1]
    items = _all_items(passage)
    ends = passage.ends_the_text(last) and not passage.text.endswith(("?", ":"))
    if passage.fits(last) and ends and (len(last.items) > 1 or passage.before(last).endswith(": ")):
        return last.items
    opens = first.start == 0 and re.match(r"\)?(?:[.,] | [-–—(])", passage.after(first))
    if passage.fits(first) and opens and not any(not passage.before(group) for group in groups[1:]):
        return first.items
    complete = (ends or is_finished(passage.text)) and not _HEDGE.search(passage.text)
    # A reply that describes "Panel 1", then "Panel 2" and so on has not yet ordered them.
    describes = len(groups) > 1 and items == list(own_numbers(passage.wanted.options).values())
    return items if len(items) == passage.wanted.length and complete and not describes else []


def _all_items(passage: Passage) -> Items:
    return list(dict.fromkeys(item for group in passage.groups for item in group.items))


def _other_length(passage: Passage) -> Items:
    return next((group.items for group in reversed(passage.groups) if passage.is_bracketed(group)), [])


_PLAIN_RULES: dict[str, Rule] = {
    "stated": _stated,
    "set-apart": _set_apart,
    "by-action": _by_action,
    "lines": _bare_lines,
    "numbered": _numbered,
    "verdict": _verdict,
    "prose": _in_prose,
    "other-length": _other_length,
}
RULES: dict[str, Rule] = {
    "json": _inside(answer_markers.json_field),
    "tagged": _inside(answer_markers.tagged),
    "boxed": _inside(answer_markers.boxed),
    **_PLAIN_RULES,
}
