"""Reading one chosen option from a reply: a clear, explicit choice, or nothing.

Each rule gives the letters that the reply chooses in its way. The first rule to give any decides, and it is a choice
only if that is exactly one letter among the options. docs/reading-answers.md has an example of each.
"""

import re
from collections.abc import Callable, Sequence
from string import ascii_uppercase as LETTERS

from apieval.answers.reading import answer_markers
from apieval.answers.reading.leading_choice import NO_OPTION, head_of, is_rejected, letters_with, opening_choice
from apieval.answers.reading.options import Letters, Options, options_of
from apieval.answers.reading.text import Reading, is_finished, lines, readable, sentence_before, sentences, words

Rule = Callable[[str, Options], Letters]
# Bounds the work on a reply that loops.
MOST_MENTIONS = 40

# The usual replies, free or constrained, skip the rules that would read them the same.
_USUAL = {
    "whole": re.compile(r" ?\(?(?P<letter>[A-Z])\)?\.?\n?"),
    "json": re.compile(r'\{"answer": ?"(?P<letter>[A-Z])"\}'),
    "leading": re.compile(r" ?\(?(?P<letter>[A-Z])[.)] (?P<text>.{1,400})\n?"),
}
# Some models answer, then make up a further question with options of its own.
_FURTHER_QUESTION = re.compile(r"\?\n+\(?A[.)] ")
_DOUBT = re.compile(
    r"\b(?:not|no|none|neither|nor|never|cannot|unable|sorry|if|whether|either|unclear|impossible|incorrect|wrong"
    r"|unlikely|less|rules? out|ruled out|eliminat\w+|let[' ]s|let me|need to)\b|n[' ]t\b|\?|[不无没错]",
    re.IGNORECASE,
)
_GIVES_UP = re.compile(
    r"\b(?:none of|not listed|(?:cannot|can't|unable to|not possible to) (?:\w+ )?(?:tell|determine|answer|say))",
    re.IGNORECASE,
)
_CONTRAST = re.compile(r", (?:not|as)\b|\b(?:rather than|instead of|as opposed to|because|since)\b")
_THEREFORE = r"(?i:therefore|thus|so|hence|in conclusion|overall|因此|所以)\b,? ?"
_CONCLUDES = re.compile(rf"{_THEREFORE}|This (?:suggests|indicates|means)\b")
_LEAD_IN = re.compile(rf"[:—→] |(?<=[a-z][.!?]) |\b{_THEREFORE}|\b(?i:probably|most likely|it is|it's|that leaves) ")

_CAPITAL = r"(?<![A-Za-z\d])\(?([A-Z])(?![A-Za-z\d'])\)?"
# An option's text after its letter, which stops short of any other letter.
_ITS_TEXT = r"(?:[.:,]|(?<=\))| \()(?:(?!\b[A-Z]\b\W\W)[^.\n]){0,80}?"
_PRAISE = r"(?:correct|right|best|better|answer|closest|most \w+)\b(?! (?:only|if|that|about)\b)"
_ENDORSEMENTS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # B seems to be the best
        rf"{_CAPITAL}(?:{_ITS_TEXT})? (?:is|seems|appears|would)(?: to)?(?: be)?(?: also)?(?: the| my)? {_PRAISE}",
        # B best describes it; making B the correct answer
        rf"{_CAPITAL} (?:best \w+|(?:fits|matches) best|the {_PRAISE} (?:answer|option|choice))",
        rf"{_CAPITAL}(?:选?项)?(?:是?正确|符合题意)",
        rf"对应的?选项[是为]?{_CAPITAL}",
        # So the missing figure is B.
        rf"\b{_THEREFORE}[^.:\n]{{0,80}} is {_CAPITAL}\.?\Z",
        # which matches option B
        rf"(?:match(?:es|ing)|corresponds? to|aligns with)(?: with)? (?:(?i:option|choice) |(?=\()){_CAPITAL}",
        # B. Sat down - correct
        r"^\W{0,3}(?:Option )?\(?([A-Z])[.):].*(?:[-–—:] (?i:correct|yes)\.?|[✅✓✔])$",
    )
]
_MARKED_LETTER = re.compile(r"(?:(?i:options?|choices?|选项) ?\(?|\()[A-Z](?![A-Za-z])|(?<![\w.])(?P<bare>[A-Z][.):])")
# A number with one of these beside it is not the count asked for.
_OTHER_NUMBER = re.compile(
    r"\b(?:frame|step|option|choice|clip|image|least|most|the|no|this|each) _ "
    r"| _ (?:s|seconds?|frames?|of|%) |\d|[^_] times "
)
# Around an option's text, here "_", these make it a yardstick, one of several, or only how things began.
_NOT_ASSERTED = re.compile(
    r"\b(?:than|compared \w+|unlike|too \w+ for|or)(?: at| in| an?| the)? _ | _ or | _ .* would "
    r"|\b(?:initially|starts|begins|is first)\b.* _ "
)


def read_choice(reply: str, candidates: Sequence[str]) -> Reading:
    for usual, pattern in _USUAL.items():
        found = pattern.fullmatch(reply)
        index = LETTERS.index(found["letter"]) if found else len(candidates)
        if found and index < len(candidates) and found.groupdict().get("text") in (None, candidates[index]):
            return Reading(found["letter"], usual)
    text, options = readable(reply), options_of(tuple(candidates))
    if (question := _FURTHER_QUESTION.search(text)) and _leading(text[: question.start()], options):
        text = text[: question.start()]
    name, letters = _first_to_choose(RULES, text, options)
    letters = options.distinct(letters)
    return Reading(letters.pop() if len(letters) == 1 and letters <= options.texts.keys() else None, name)


def _first_to_choose(rules: dict[str, Rule], text: str, options: Options) -> tuple[str | None, Letters]:
    for name, rule in rules.items():
        if letters := rule(text, options):
            return name, letters
    return None, set()


def _whole(text: str, options: Options) -> Letters:
    head = head_of(text, options)
    if head and len(words(text)) == 1 and not is_rejected(head, options):
        return {head.letter}
    return options.equal_to(text)


def _json(text: str, options: Options) -> Letters:
    field = answer_markers.json_field(text)
    # Where the answer field chooses nothing, the other fields do not choose for it.
    return set() if field is None else _inside(field, options) or {NO_OPTION}


def _tagged(text: str, options: Options) -> Letters:
    return _inside(answer_markers.tagged(text) or "", options)


def _boxed(text: str, options: Options) -> Letters:
    return opening_choice(answer_markers.boxed(text) or "", options, announced=True)


def _inside(answer: str, options: Options) -> Letters:
    answer = readable(answer)
    return (
        _stated(answer, options)
        or opening_choice(answer, options, announced=True)
        or _first_to_choose(_PROSE_RULES, answer, options)[1]
    )


def _stated(text: str, options: Options) -> Letters:
    choices = (opening_choice(span, options, announced=True) for span in answer_markers.statements(text))
    return next(filter(None, choices), set())


def _closing(text: str, options: Options) -> Letters:
    """The reply ends on a letter or an option's text, and not as the next item of a list of them."""
    *earlier, last = lines(text) or [""]
    for lead_in in reversed(list(_LEAD_IN.finditer(last))[-3:]):
        before = sentence_before(last, lead_in.start())
        if (letters := _nothing_but_a_letter(last[lead_in.end() :], options)) and not _DOUBT.search(before):
            return letters
    letters = _nothing_but_a_letter(last, options) or options.equal_to(last)
    if not letters or not earlier or re.search(r"(?i)\blet(?: me|'s)\b", earlier[-1]):
        return set()
    listed: Letters = set()
    for line in earlier[-MOST_MENTIONS:]:
        head = head_of(line, options)
        listed |= {head.letter} if head and (head.marked or not head.rest) else options.equal_to(line)
    # A verdict after a list of options returns to one of them.
    return letters if not listed or letters <= listed else set()


def _nothing_but_a_letter(span: str, options: Options) -> Letters:
    head = head_of(span, options)
    if not head or (words(head.rest) and not options.equal_to(head.rest)) or span.endswith((":", "?")):
        return set()
    return opening_choice(span, options, announced=True)


def _leading(text: str, options: Options) -> Letters:
    letters = opening_choice(re.sub(r"</?\w\w+>", " ", text), options, announced=False)
    if not letters and re.match(r"(?i)(?:yes|no)[,.]", text):
        letters = options.equal_to(words(text)[0])
    return letters and letters | _endorsed(text, options)


def _endorsed(text: str, options: Options) -> Letters:
    letters = set()
    for pattern in _ENDORSEMENTS:
        for found in list(pattern.finditer(text))[-MOST_MENTIONS:]:
            before = _last_clause(sentence_before(text, found.start()))
            if re.search(r"\b[A-Z]\)? (?:or|and) (?:option )?$", before):
                letters.add(NO_OPTION)
            elif not _DOUBT.search(before + options.mentioned_in(found[0])[1]):
                letters.add(found[1])
    return letters


def _supposed(text: str, options: Options) -> Letters:
    """An answer with an "if" or a "might" counts where a finished reply gives no other."""
    letters: Letters = set()
    for span in answer_markers.statements(text, supposed=True):
        if is_finished(text) or _nothing_but_a_letter(span, options):
            letters |= opening_choice(span, options, announced=True)
    return letters


def _only_marked(text: str, options: Options) -> Letters:
    """The options that the reply cites by letter without doubting them."""
    letters: Letters = set()
    for found in list(_MARKED_LETTER.finditer(text))[-MOST_MENTIONS:]:
        onward = text[found.start() :]
        sentence = sentences(onward[: answer_markers.STATEMENT_LENGTH])[0]
        if not (head := head_of(sentence, options)) or head.letter not in options.texts:
            continue
        # "C." alone may end a sentence on vitamins.
        if found["bare"] and head.letter not in options.opening(head.rest):
            continue
        remark = _CONTRAST.split(options.after(head.letter, head.rest))[0]
        if _DOUBT.search(_last_clause(sentence_before(text, found.start())) + remark) or is_rejected(head, options):
            continue
        letters |= letters_with(head, options)
        # Without a full stop, an option at the start of the last line may be where a review was cut off.
        ends_a_sentence = onward == sentence != lines(text)[-1] and not words(remark)
        if _GIVES_UP.search(onward) or not (is_finished(text) or ends_a_sentence):
            return {NO_OPTION}
    return letters and letters | options.opening(text)


def _named(text: str, options: Options) -> Letters:
    """One option's text, asserted in a concluding sentence, or in the first with no other asserted later."""
    parts = sentences(text)
    if not parts or _MARKED_LETTER.search(text) or _GIVES_UP.search(text):
        return set()
    if len(parts) == 1:
        return _asserted(text, options)
    if not is_finished(text):
        return set()
    if _CONCLUDES.match(parts[-1]) and (letters := _asserted(parts[-1], options)):
        return letters
    # "At the start of the video, a man enters" only sets the scene.
    if options.equal_to(parts[0].partition(", ")[0]) and ", " in parts[0]:
        return set()
    letters = _asserted(parts[0], options)
    return letters and letters.union(*(_asserted(part, options) for part in parts[1:MOST_MENTIONS]))


def _asserted(sentence: str, options: Options) -> Letters:
    letters, rest = options.mentioned_in(_CONTRAST.split(sentence.rpartition("; it ")[2])[0])
    a_number = any(not re.search(r"[^\W\d]", "".join(options.words[letter])) for letter in letters)
    doubted = "?" in sentence or _DOUBT.search(rest) or _NOT_ASSERTED.search(rest)
    return set() if doubted or (a_number and _OTHER_NUMBER.search(rest)) else letters


def _last_clause(before: str) -> str:
    """Doubt that comes before a "but" or a "so" is over."""
    return re.split(r"(?i)\b(?:but|however|so|therefore)\b|因此|所以|,选项", before)[-1]


_PROSE_RULES: dict[str, Rule] = {
    "closing": _closing,
    "leading": _leading,
    "endorsed": _endorsed,
    "supposed": _supposed,
    "only-marked": _only_marked,
    "named": _named,
}
RULES: dict[str, Rule] = {
    "whole": _whole,
    "json": _json,
    "tagged": _tagged,
    "boxed": _boxed,
    "stated": _stated,
    **_PROSE_RULES,
}
