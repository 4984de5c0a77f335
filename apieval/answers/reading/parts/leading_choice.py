"""What a span of text chooses with its first words: "B", "(B) Sat down", "B or C", "sat down"."""

import re
from typing import NamedTuple

from apieval.answers.reading.parts.options import Letters, Options
from apieval.answers.reading.text import lines, sentences, words

# Stands for an answer that is no option, such as "none of these".
NO_OPTION = "?"

_LETTER = re.compile(
    r"""(?P<dress> (?:[^\w∠△⊙√]|_){0,12}?
            (?P<label>(?i:(?:the\ )?(?:option|choice|letter|caption|sentence)s?):?\ ?)? [(\["']{0,2})
        (?P<letter>[A-Za-z])
        (?![A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ\d_] | ['-][A-Za-z] | /[a-z] | \.[A-Za-z]\. | \ ?[=+^])  # I'm, T-shirt, b/c, A.I., x = 2
        (?P<close>\ ?[)\]}"'>]+[.:]? | [.:])?""",
    re.VERBOSE,
)
_JOINER = re.compile(r"(?:(?:[,;/&、]|\b(?:and|or|possibly|maybe|perhaps)\b) ?)+")
# After these a bare capital is a letter, though "A" and "I" are words too.
_AFTER_A_LETTER = re.compile(r" (?:because|since|as|and|or|are|based|here|which)\b| [A-Z]\b| ?[^\w ]|$")
_AFTER_A_SMALL_LETTER = re.compile(r"[,.] | (?:because|since|\()")
_VERB = re.compile(
    r" ?(?:(?:is|are|was|were|would|does|do|has|can|could|might|seems|appears|says|states|suggests|describes)\b)"
)
_REJECTION = re.compile(
    r"[\W_]{0,6}(?:(?:this |it )?(?:is|are|would be|seems|does) )?"
    r"(?:(?:incorrect|wrong|unlikely|not (?:correct|right|shown|seen|the))\b|(?:no|false)[.,]|[❌✗])",
    re.IGNORECASE,
)
_DECLINES = re.compile(
    r"\W*(?:none|neither|unknown|cannot|not (?:listed|among|available|provided|in|one))", re.IGNORECASE
)
_ASIDE = re.compile(
    r"\b(?:because|since|while|whereas|which|but|(?:al)?though|not|rather than)\b"
    r"|[;,] (?:option )?\(?[A-Z]\)? (?:is|would|has)\b(?! also)"
)


class Head(NamedTuple):
    """A letter at the start of a line."""

    letter: str
    # What stands before it, such as "- Option (".
    dress: str
    # Whether a label, a bracket or a stop shows that it is an option's letter.
    marked: bool
    # Whether a bracket or a stop follows it.
    closed: bool
    rest: str


def head_of(line: str, options: Options) -> Head | None:
    if not (found := _LETTER.match(line)):
        return None
    letter = found["letter"].upper()
    rest = line[found.end() :]
    close = found["close"] or ""
    if found["letter"].islower() and words(rest) and ")" not in close and letter not in options.opening(rest):
        set_off = letter not in "AI" and _AFTER_A_SMALL_LETTER.match(close + rest)
        if not (set_off or (found["label"] and letter in options.texts)):
            return None
    # In "C opens the door", an option's text begins with what only looks like a letter.
    opens_a_text = not close and not found["label"] and letter not in options.opening(rest)
    if opens_a_text and any(len(options.words[own]) > 2 for own in options.opening(line)) and rest[:1] == " ":
        return None
    return Head(letter, found["dress"], bool(close or found["label"]), bool(close), rest)


def opening_choice(span: str, options: Options, *, announced: bool) -> Letters:
    """`announced` says that an answer is due here, so that less is needed to take the first words for one."""
    line, _, below = span.strip().partition("\n")
    head = head_of(line, options)
    if head and not words(head.rest):
        # A letter beyond the options may be an option's text.
        if head.letter not in options.texts and (own := options.equal_to(line)):
            return own
        return set() if is_rejected(head, options) else {head.letter} | _listed_below(head, below, options)
    if whole := options.equal_to(line):
        return whole
    # "A is closer than B" opens with the text of option A.
    if not head and options.begin_with_their_letters and options.opening(line):
        return _opening_text(line, options)
    if head and _is_chosen(head, options, announced=announced):
        if _starts_a_review(head, below, options):
            return set()
        return letters_with(head, options) | _listed_below(head, below, options)
    return _opening_text(line, options) if announced and line else set()


def letters_with(head: Head, options: Options) -> Letters:
    """The letter, with any other option that its sentence names in the same breath."""
    rest = options.after(head.letter, head.rest)
    clause = _ASIDE.split(re.split(r"(?<!\b[A-Z])[.!?] (?![A-Z][.)])|。", rest)[0])[0]
    # "A. Sat down", where that is B's text, chooses two.
    letters = {head.letter} | (options.equal_to(clause) if rest == head.rest else set())
    for start in [0, *(joiner.end() for joiner in _JOINER.finditer(clause))][:20]:
        other = head_of(clause[start:], options)
        if not other or other.letter not in options.texts or is_rejected(other, options):
            continue
        a_word = other.letter in options.letter_words and not _AFTER_A_LETTER.match(other.rest)
        adjacent = not a_word and not words(_JOINER.sub("", clause[:start]))
        if adjacent or (start and other.marked) or other.letter in options.opening(other.rest):
            letters.add(other.letter)
    return letters


def is_rejected(head: Head, options: Options) -> bool:
    return bool(_REJECTION.match(options.after(head.letter, head.rest)))


def _is_chosen(head: Head, options: Options, *, announced: bool) -> bool:
    if is_rejected(head, options):
        return False
    if _VERB.match(options.after(head.letter, head.rest).removeprefix(")")):
        # "Option A says that..." discusses A.
        return announced and (head.marked or head.letter not in options.letter_words - {"A"})
    if head.letter in options.opening(head.rest):
        return True
    if _AFTER_A_LETTER.match(head.rest):
        return True
    if announced:
        return head.marked or head.letter not in options.letter_words or not head.rest.startswith(" ")
    # "Option A covers too much" is a remark on A.
    return head.closed or (head.marked and not head.rest[1:2].islower())


def _starts_a_review(head: Head, below: str, options: Options) -> bool:
    """A is only the first of the options if B follows in the same dress, unless as one of "the others"."""
    before_the_others = re.split(r"(?i)\bother|\bwhy not\b", below)[0]
    heads = (head_of(line, options) for line in lines(before_the_others)[:30])
    return head.letter == "A" and any(h and h.marked and (h.letter, h.dress) == ("B", head.dress) for h in heads)


def _listed_below(first: Head, below: str, options: Options) -> Letters:
    """A second choice on the next line, as opposed to a remark on another option."""
    second = head_of(below.strip().partition("\n")[0], options)
    if not second or is_rejected(second, options):
        return set()
    if not _has_remark(second, options):
        return {second.letter}
    one_list = not below.startswith("\n") or (_has_remark(first, options) and first.dress == second.dress)
    return {second.letter} if one_list and second.marked and not _VERB.match(second.rest) else set()


def _has_remark(head: Head, options: Options) -> bool:
    return bool(words(options.after(head.letter, head.rest)))


def _opening_text(line: str, options: Options) -> Letters:
    clause = _ASIDE.split(sentences(line)[0])[0]
    if not (letters := options.equal_to(clause) or options.opening(line)):
        return {NO_OPTION} if _DECLINES.match(line) else set()
    rest = options.after(min(letters), line)
    # "3 or 4", "3/4" and "no idea" only begin like an option.
    if re.match(r",? (?:or\b|to \d)|[-/]| ?[+^=]|, ?\d", rest) or (words(line)[0] == "no" and re.match(r" \w", rest)):
        return {NO_OPTION}
    lettered = re.findall(r"^\W*\((?i:option )?([A-Z])\)", rest)
    return letters | options.mentioned_in(clause)[0] | set(lettered)
