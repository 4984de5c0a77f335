"""Reading one chosen option from a reply: a clear, explicit choice, or nothing.

Each rule gives the letters that the reply chooses in its way. The first rule to give any decides, and it is a choice
only if that is exactly one letter among the options.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from string import ascii_uppercase as LETTERS

from apieval.scoring import text as reply_text
from apieval.scoring.text import Reading, clean, sentences, without_thoughts, words

Letters = set[str]
# Stands for a statement that chooses no option, such as "none of these".
_NONE = {"?"}
_NUMBERS = {name: str(n) for n, name in enumerate("zero one two three four five six seven eight nine ten".split())}

_LETTER = re.compile(
    r"""[\s\-•>:]*(?P<named>(?i:(?:the\ )?(?:option|choice|letter)s?|选项)\ ?:?\ ?)?
        (?P<open>[(\[{"'<【]*)\ ?(?P<letter>[A-Za-z])(?![A-Za-z0-9_]|['-][A-Za-z])(?P<close>\ ?[)\]}"'>】]+[.:]?|[.:])?""",
    re.VERBOSE,
)
_JOINER = re.compile(r"\s*(?:[,;/&、和或]|\b(?:and|or)\b)(?:\s*(?:and|or|possibly|maybe|perhaps)\b)*\s*")
_VERB = re.compile(r" ?(?:is|are|was|were|would|does|do|can|could|seems|appears|because|since|as|with)\b")
_REJECTED = re.compile(
    r"[ :,-]*(?:is |are |would be |seems |does |this is )?(?:not|incorrect|wrong|false|unlikely)\b", re.I
)
_DECLINES = re.compile(r"(?:none|neither|not (?:listed|among|available|provided|in|one)|cannot|unknown|无法)", re.I)
_DOUBT = re.compile(
    r"\b(?:not|no|none|neither|nor|never|cannot|unable|sorry|if|whether|either|unclear|impossible|incorrect|wrong"
    r"|rules? out|ruled out|eliminat\w+|rather than|instead of|let's|let me|need to)\b|n't|\?|不|无",
    re.IGNORECASE,
)
_CONCLUDES = re.compile(r"\s*(?:therefore|thus|so|hence|in conclusion|overall|因此|所以)\b,?", re.IGNORECASE)
_MARKED = re.compile(r"(?i:option|choice|选项) ?\(?([A-Z])(?![A-Za-z])|\(([A-Z])\)|(?<![\w.])([A-Z])[.):] ?")
_ENDORSED = re.compile(
    r"(?<![A-Za-z])\(?([A-Z])\)?(?:\.? ?[^.\n]{0,80}?,?)??"
    r"(?: (?:is|seems|seems to be|appears to be|would be|as))? the (?:best|correct|right|most \w+) (?:answer|option|choice)"
    r"|(?<![A-Za-z])\(?([A-Z])\)?(?: is (?:the )?(?:correct|right|best|answer|most \w+)\b|(?:选?项)?正确)"
    r"|(?i:match(?:es|ing)|corresponds? to|aligns with)(?: with)? (?i:option|choice) \(?([A-Z])\b"
)


class Options:
    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = dict(zip(LETTERS, texts, strict=False))
        self.words = {letter: words(clean(text)) for letter, text in self.texts.items()}
        self.numeric = all(len(found) == 1 and found[0].isdigit() for found in self.words.values())

    def first_of(self, letters: Iterable[str]) -> Letters:
        """Letters of one repeated candidate are one choice."""
        firsts: dict[str, str] = {}
        for letter in sorted(letters):
            firsts.setdefault(self.texts.get(letter, letter), letter)
        return set(firsts.values())

    def equal_to(self, span: str) -> Letters:
        found = words(span)
        if self.numeric and found:
            found = (_NUMBERS.get(found[0], found[0]), *(word for word in found[1:] if word not in ("time", "times")))
        return {letter for letter, own in self.words.items() if own and own == found}

    def opening(self, span: str) -> Letters:
        """The longest options that `span` begins with."""
        found = words(span)
        fits = {letter: len(own) for letter, own in self.words.items() if own and found[: len(own)] == own}
        return {letter for letter, length in fits.items() if length == max(fits.values())}

    def mentioned_in(self, span: str) -> Letters:
        found = f" {' '.join(words(span))} "
        letters = set()
        # Longest first, and struck out once found, so that "clockwise" is not found inside "anti-clockwise".
        for letter, own in sorted(self.words.items(), key=lambda item: -len(item[1])):
            if own and (phrase := f" {' '.join(own)} ") in found:
                letters.add(letter)
                found = found.replace(phrase, " | ")
        return letters


def _at_start(span: str, options: Options, *, stated: bool = True) -> Letters:
    """What `span` chooses with its first words. Where nothing has announced an answer, a bare word needs more."""
    line = span.strip().partition("\n")[0]
    lone = len(words(line)) == 1 and len(words(line)[0]) == 1 and words(line)[0].isalpha()
    if not lone and (whole := options.equal_to(line)):
        return whole
    if letters := _lettered(line, options, stated=stated):
        following = span.strip().partition("\n")[2].strip().partition("\n")[0]
        listed = _lettered(following, options, stated=False) if _is_item(following) else set()
        return letters | listed
    if not stated or not line:
        return set()
    first = sentences(line)[0]
    if letters := options.equal_to(first) or options.opening(first):
        return letters | options.mentioned_in(first) if re.search(r"\b(?:or|and)\b", first) else letters
    if _DECLINES.match(line):
        return _NONE
    return options.mentioned_in(first) if first.startswith("that ") and not _DOUBT.search(first) else set()


def _is_item(line: str) -> bool:
    """A line of a list of options, as opposed to a remark about one."""
    found = _LETTER.match(line)
    return bool(
        found and not found["named"] and (found["close"] or found.end() == len(line)) and not _DOUBT.search(line)
    )


def _lettered(line: str, options: Options, *, stated: bool) -> Letters:
    if not (found := _LETTER.match(line)):
        return set()
    letter, rest = found["letter"].upper(), line[found.end() :]
    opening = options.opening(rest)
    dressed = bool(found["close"] or found["named"]) or not re.match(r" ?[\w=+]", rest) or not rest[:1].isascii()
    if found["letter"].islower() and not (")" in (found["close"] or "") or not words(rest) or letter in opening):
        return set()
    # Undressed, "A" and "I" are words, and any letter may be a label in a figure.
    plain_word = letter in "AI" or not stated
    if not dressed and plain_word and letter not in opening and not (letter != "I" and re.match(_BARE_GOES_ON, rest)):
        return set()
    if _REJECTED.match(rest) and letter not in opening:
        return set()
    clause = sentences(rest)[0] if words(rest) else ""
    if letter not in opening and (named := options.equal_to(rest) or options.equal_to(clause)):
        return {letter} | named
    if options.equal_to(rest):
        return {letter}
    return {letter} | _joined(rest, options)


_BARE_GOES_ON = r" (?:(?:and|or) \(?[A-Z]\b|because|since|is (?:the )?(?:correct|best|right|answer|most)|[A-Z]\W*$)"


def _joined(rest: str, options: Options) -> Letters:
    """More letters chosen in the same breath: "B or E", "B. one thing, D. another"."""
    letters = set()
    clause = re.split(r"(?<![A-Z])[.!?] (?![A-Z][.)])|\b(?:because|since|while|whereas|but|not)\b", rest)[0]
    starts = [joiner.end() for joiner in _JOINER.finditer(clause)]
    for start in [0, *starts]:
        found = _LETTER.match(clause, start)
        if not found or (letter := found["letter"]) not in options.texts or _VERB.match(clause, found.end()):
            continue
        after = clause[found.end() :]
        right_after = not words(clause[:start].replace(" or ", " ").replace(" and ", " ").replace("/", " "))
        if (
            letter in options.opening(after)
            or (start and found["close"])
            or (right_after and not re.match(r" ?\w\w", after))
        ):
            letters.add(letter)
    return letters


def _announced(spans: Callable[[str], Iterable[str]]) -> Callable[[str, Options], Letters]:
    """The rule that takes the last of `spans` to choose anything."""
    return lambda text, options: next(filter(None, (_at_start(span, options) for span in spans(text))), set())


def _leading(text: str, options: Options) -> Letters:
    if len(words(text)) == 1 or "\n" not in text or not _walks_through_options(text, options):
        return _at_start(re.sub(r"</?\w+>", " ", text), options, stated=False)
    return set()


def _walks_through_options(text: str, options: Options) -> bool:
    """Several lines each start with an option, and the first of them is not set apart as the answer."""
    lines = [line for line in text.splitlines() if line.strip()]
    heads = [
        found["letter"]
        for line in lines
        if (found := _LETTER.match(line))
        and (found["close"] or found["named"])
        and (found["named"] or found["letter"] in options.opening(line[found.end() :]))
    ]
    return len(heads) > 1 and heads[:2] == ["A", "B"]


def _closing(text: str, options: Options) -> Letters:
    """The reply ends on a letter, alone or with its text, and not as the last item of a list of them."""
    *earlier, last = [line for line in text.splitlines() if line.strip()] or [""]
    previous = _LETTER.match(earlier[-1]) if earlier else None
    if previous and previous["close"] and len(words(last)) > 1:
        return set()
    ending = re.search(r"(?:^|: |[a-z][.!?] |(?i:therefore|thus|so|hence),? )(\W{0,3}[A-Z]\b.*)$", last)
    if not ending or not (found := _LETTER.match(ending[1])):
        return set()
    rest = ending[1][found.end() :]
    if words(rest) and not options.equal_to(rest):
        return set()
    return _lettered(ending[1], options, stated=True)


def _endorsed(text: str, options: Options) -> Letters:
    letters = set()
    for sentence in sentences(re.sub(r"(?<=\b[A-Z])\. ", ") ", text)):
        for found in _ENDORSED.finditer(sentence):
            letter = found[1] or found[2] or found[3]
            an_article = letter in "AI" and re.match(rf"{letter} (?!is|seems|appears|would|as|the)", found[0])
            if not an_article and not _DOUBT.search(sentence[: found.end()]):
                letters.add(letter)
    return letters


def _only_marked(text: str, options: Options) -> Letters:
    letters = set()
    for found in _MARKED.finditer(text):
        letter, rest = found[1] or found[2] or found[3], text[found.end() :].partition("\n")[0]
        if letter not in options.texts or (found[3] and not options.opening(rest)):
            continue
        before = re.split(r"(?<!\b[A-Z])[.!?]\s|\n", text[max(0, found.start() - 300) : found.start()])[-1]
        if _DOUBT.search(before) or _REJECTED.match(rest.lstrip(")")):
            continue
        letters |= _lettered(text[found.start() :].partition("\n")[0], options, stated=True) or {letter}
    return letters and letters | options.opening(text)


def _named_in_a_sentence(text: str, options: Options) -> Letters:
    parts = sentences(text)
    if not parts or _MARKED.search(text):
        return set()
    concluding = len(parts) > 1 and _CONCLUDES.match(parts[-1])
    sentence = parts[-1] if concluding else parts[0]
    letters = options.mentioned_in(sentence)
    # A number or a single letter turns up in any reasoning, so it counts only in a verdict.
    slight = any(len(own := "".join(options.words[letter])) < 2 or not re.search(r"[^\W\d]", own) for letter in letters)
    if _DOUBT.search(sentence) or (slight and len(parts) > 1 and not concluding):
        return set()
    gives_up = re.search(r"\b(?:none of|cannot|can't|unable|not possible|not listed)\b", text, re.IGNORECASE)
    unfinished = len(parts) > 1 and not re.search(r"[.!。\"')]$", text)
    return set() if gives_up or unfinished else letters


RULES: dict[str, Callable[[str, Options], Letters]] = {
    "json": _announced(reply_text.json_answers),
    "tagged": _announced(reply_text.tagged_answers),
    "boxed": _announced(reply_text.boxed_answers),
    "stated": _announced(reply_text.stated_answers),
    "leading": _leading,
    "endorsed": _endorsed,
    "closing": _closing,
    "only-marked": _only_marked,
    "named": _named_in_a_sentence,
}


@lru_cache(maxsize=4096)
def _options(texts: tuple[str, ...]) -> Options:
    return Options(texts)


def read_choice(reply: str, candidates: Sequence[str]) -> Reading:
    text, options = clean(without_thoughts(reply)), _options(tuple(candidates))
    for name, rule in RULES.items():
        if letters := options.first_of(rule(text, options)):
            clear = len(letters) == 1 and letters <= options.texts.keys()
            return Reading(letters.pop() if clear else None, name)
    return Reading(None, None)
