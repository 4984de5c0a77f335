"""Reading one chosen option from a reply: a clear, explicit choice, or nothing.

Each rule gives the letters that the reply chooses in its way. The first rule to give any decides, and it is a choice
only if that is exactly one letter among the options.
"""

import re
from collections.abc import Callable, Sequence
from string import ascii_uppercase as LETTERS

from apieval.answers.reading.foreign.parts_of_speech import has_negation
from apieval.answers.reading.foreign.translation import in_english
from apieval.answers.reading.parts import answer_markers, second_thoughts
from apieval.answers.reading.parts.leading_choice import NO_OPTION, head_of, is_rejected, letters_with, opening_choice
from apieval.answers.reading.parts.options import Letters, Options, options_of
from apieval.answers.reading.text import Reading, is_finished, lines, readable, sentence_before, sentences, words

Rule = Callable[[str, Options], Letters]
# Bounds the work on a reply that loops.
MOST_MENTIONS = 40

# The usual replies, free or constrained, skip the rules that would read them the same.
_USUAL = {
    "whole": re.compile(r" ?\(?(?P<letter>[A-Z])\)?\.?\n?"),
    "json": re.compile(r'\{"answer": ?"(?P<letter>[A-Z])"\}'),
    "stated": re.compile(r"(?:Answer:|ANSWER:|The (?:correct )?answer is) \(?(?P<letter>[A-Z])\)?\.?\n?"),
    "leading": re.compile(r" ?\(?(?P<letter>[A-Z])[.)] (?P<text>.{1,400})\n?"),
}
# Some models answer, then make up a further question with options of its own.
_FURTHER_QUESTION = re.compile(r"\?\n+\(?A[.)] ")
_DOUBT = re.compile(
    r"\b(?:not|no|none|neither|nor|never|cannot|unable|sorry|if|whether|either|unclear|impossible|incorrect|wrong"
    r"|unlikely|less|rules? out|ruled out|eliminat\w+|let[' ]s|let me|need to)\b|n[' ]t\b|\?",
    re.IGNORECASE,
)
_GIVES_UP = re.compile(
    r"\b(?:none of|not listed|(?:cannot|can't|unable to|not possible to) (?:\w+ )?(?:tell|determine|answer|say))",
    re.IGNORECASE,
)
_CONTRAST = re.compile(r", (?:not|as)\b|\b(?:rather than|instead of|as opposed to|because|since)\b")
_THEREFORE = r"(?i:therefore|thus|so|hence|in conclusion|overall)\b,? ?"
_CONCLUDES = re.compile(rf"{_THEREFORE}|This (?:suggests|indicates|means)\b")
_LEAD_IN = re.compile(
    rf"[:—→] |(?<=[a-z][.!?]) |\b{_THEREFORE}|\b(?i:probably|most likely|it is|it's|that leaves"
    r"|(?:it|that) (?:should|must|has to|would) be|make (?:that|it))(?: actually| really)? "
)
_OPINION = re.compile(r"^(?:(?:I think|I believe|it is|it's|it (?:should|must) be|actually|probably) )+", re.IGNORECASE)
_NEW_VIEW = re.compile(rf"(?:However|But|Now|I)\b|{_THEREFORE}")
_RUNNER_UP = re.compile(r"\b(?:other|alternative\w*|second|runner|also|distractor|otherwise)\b", re.IGNORECASE)

_CAPITAL = r"(?<![A-Za-z\d])(?!I would)\(?([A-Z])(?![A-Za-z\d'])\)?"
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
        # B fits better; B more accurately describes it
        rf"{_CAPITAL} (?:(?:fits|matches) better|better \w+s|(?:more|most) (?:accurately|closely)|it is\.)",
        r"(?<![\w'])\(?([b-hj])\)? is (?:the )?(?:correct|answer|best)\b",
        # So the missing figure is B.
        rf"\b{_THEREFORE}[^.:\n]{{0,80}} is {_CAPITAL}\.?\Z",
        # The matching point is option B; option B corresponds to it
        rf"\b(?:{_THEREFORE}|correspond|match)[^.:\n]{{0,160}} (?:is|be) option {_CAPITAL}(?![^,.\n]* (?:or|and) )",
        rf"(?i:option) {_CAPITAL} corresponds to the (?:ref|REF)",
        # which matches option B
        rf"(?:match(?:es|ing)|corresponds? to|aligns with)(?: with)? (?:(?i:option|choice) |(?=\()){_CAPITAL}",
        # B. Sat down - correct
        r"^\W{0,3}(?:Option )?\(?([A-Z])[.):].*(?:[-–—:] (?i:correct|yes)\.?|[✅✓✔])$",
    )
]
_MARKED_LETTER = re.compile(
    r"(?:(?i:options?|choices?) ?\(?|\((?=.[).:]))[A-Z](?![A-Za-z])|(?<![\w.])(?P<bare>[A-Z][.):])"
)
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
    text = readable(reply)
    options = options_of(tuple(candidates))
    if (question := _FURTHER_QUESTION.search(text)) and _leading(text[: question.start()], options):
        text = text[: question.start()]
    text = _in_usual_words(text, options)
    name, letters = _first_to_choose(RULES, text, options)
    if letters:
        name, letters = _reconsidered(name, letters, text, options)
    letters = options.distinct(letters)
    return Reading(letters.pop() if len(letters) == 1 and letters <= options.texts.keys() else None, name)


def _in_usual_words(text: str, options: Options) -> str:
    if options.equal_to(text):
        return text
    if options.label:
        text = re.sub(rf"\b(?i:{re.escape(options.label)}) (?=\(?[A-Z]\b)", "option ", text)
    return in_english(text, options.hidden_in(text))


def _reconsidered(name: str | None, letters: Letters, text: str, options: Options) -> tuple[str | None, Letters]:
    """The choice, once what the reply says after a "wait" or a "sorry" is heard."""
    if name == "json":
        text = text.rpartition("}")[2] if "}" in text else ""
    for rest in second_thoughts.after_turns(text):
        later_name, later = _first_to_choose(RULES, rest, options)
        if later == letters:
            return name, letters
        if later and later_name not in _INDIRECT:
            return later_name, later
        if (later and later_name != "supposed") or second_thoughts.unsettles(rest, letters, options):
            # Doubts that came before the choice do not touch it.
            earlier = _first_to_choose(RULES, text[: len(text) - len(rest)], options)[1]
            if earlier == letters:
                return name, {NO_OPTION}
    if name in ("stated", "boxed", "tagged", "leading") and _parting_choice(text, options) - letters:
        return name, {NO_OPTION}
    return name, letters


def _parting_choice(text: str, options: Options) -> Letters:
    """A reply that ends on another letter has changed its mind, in whatever words."""
    line = text.rpartition("\n")[2]
    last = sentence_before(line, len(line))
    if _RUNNER_UP.search(last):
        return set()
    return _after_a_lead_in(line, options) or (_endorsed(last, options) if _NEW_VIEW.match(last) else set())


def _first_to_choose(rules: dict[str, Rule], text: str, options: Options) -> tuple[str | None, Letters]:
    for name, rule in rules.items():
        if letters := rule(text, options):
            return name, letters
    return None, set()


def _whole(text: str, options: Options) -> Letters:
    head = head_of(text, options)
    if head and len(words(text)) == 1 and not is_rejected(head, options):
        return opening_choice(text, options, announced=True)
    return options.equal_to(text)


def _json(text: str, options: Options) -> Letters:
    field = answer_markers.json_field(text)
    # Where the answer field chooses nothing, the other fields do not choose for it.
    return set() if field is None else _inside(field, options) or {NO_OPTION}


def _tagged(text: str, options: Options) -> Letters:
    answer = answer_markers.tagged(text)
    return _inside(answer, options) if answer else set()


def _boxed(text: str, options: Options) -> Letters:
    return opening_choice(answer_markers.boxed(text) or "", options, announced=True)


def _inside(answer: str, options: Options) -> Letters:
    answer = _in_usual_words(readable(answer), options)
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
    if letters := _after_a_lead_in(last, options):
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


def _after_a_lead_in(line: str, options: Options) -> Letters:
    lead_ins = list(_LEAD_IN.finditer(line))[-3:]
    # Where the options are only labels, "the point is B" can mean nothing else.
    if options.label:
        lead_ins += list(re.finditer(r" (?:is|be) ", line))[-1:]
    for lead_in in reversed(lead_ins):
        before = sentence_before(line, lead_in.start())
        if (letters := _nothing_but_a_letter(line[lead_in.end() :], options)) and not _doubts(before):
            return letters
    return set()


def _nothing_but_a_letter(span: str, options: Options) -> Letters:
    head = head_of(span, options)
    if not head or (words(head.rest) and not options.equal_to(head.rest)) or span.endswith((":", "?")):
        return set()
    return opening_choice(span, options, announced=True)


def _leading(text: str, options: Options) -> Letters:
    letters = opening_choice(_OPINION.sub("", re.sub(r"</?\w\w+>", " ", text), count=1), options, announced=False)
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
                letters.add(found[1].upper())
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
        if _doubts(_last_clause(sentence_before(text, found.start())) + remark) or is_rejected(head, options):
            continue
        letters |= letters_with(head, options)
        # Without a full stop, an option at the start of the last sentence may be where a review was cut off.
        ends_a_sentence = onward == sentence and not words(remark) and words(sentence_before(text, found.start()))
        if _GIVES_UP.search(onward) or not (is_finished(text) or ends_a_sentence):
            return {NO_OPTION}
    return letters and letters | options.opening(text)


def _named(text: str, options: Options) -> Letters:
    """One option's text, asserted in a concluding sentence, or in the first with no other asserted later."""
    parts = sentences(text)
    if not parts or _MARKED_LETTER.search(options.hidden_in(text)) or _GIVES_UP.search(text):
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
    clause = _CONTRAST.split(sentence.rpartition("; it ")[2])[0]
    letters, rest = options.mentioned_in(clause)
    a_number = any(not re.search(r"[^\W\d]", "".join(options.words[letter])) for letter in letters)
    doubted = "?" in sentence or _DOUBT.search(rest) or _NOT_ASSERTED.search(rest)
    denied = letters and has_negation(options.hidden_in(clause))
    return set() if doubted or denied or (a_number and _OTHER_NUMBER.search(rest)) else letters


def _doubts(span: str) -> bool:
    return bool(_DOUBT.search(span)) or has_negation(span)


def _last_clause(before: str) -> str:
    """Doubt that comes before a "but" or a "so" is over."""
    return re.split(r"(?i)\b(?:but|however|so|therefore)\b|\bis (?:wrong|incorrect)[,;]", before)[-1]


# What these rules find after a turn is enough to unsettle a choice, but not to replace it.
_INDIRECT = ("supposed", "only-marked", "named")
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
