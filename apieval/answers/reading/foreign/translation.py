"""Rewriting in English the words with which a reply in another language chooses, so one set of rules reads all.

The patterns here are over the symbols of parts_of_speech.py, and hold for every language.
"""

import re
from collections.abc import Iterator

from apieval.answers.reading.foreign.parts_of_speech import Token, parse

# From one token up to another, and the English that replaces them.
Edit = tuple[int, int, str]
# How many tokens on each side of a letter can bear on it.
REACH = 40

_STATED, _RIGHT, _WRONG = " the answer is {}", " {} is correct", " not {} is wrong,"

_LETTERS = re.compile(r"L(?:_?O?(?:,?J|,)[FOH]{0,3}L){0,25}")
_CLAUSE_BEFORE = re.compile(r"[^.,?PL]*$")
_CLAUSE_AFTER = re.compile(r"[^.,?PL]*\??")
_KNOWN_BEFORE = re.compile(r"[A-Z:]*$")
_KNOWN_AFTER = re.compile(r"[A-Z_]*")
# "The answer is", "the best option:", "right is".
_ANNOUNCES = re.compile(r"(?:N[FRO]*[I:]|R[FO]*I|(?:RF*O|OF*R)F*:|CF*[I:])[FIOR:]*$")
# "The answer to this question is", "I choose", "answer".
_MAY_ANNOUNCE = re.compile(r"(?:N|R.*O|O.*R)[^:]*I[FIO:]*$|[CN][FRON]*$")
_CUE = re.compile(r"(?:N[FR]{0,4}|RF?O|OF{0,2}R)F{0,3}[I:][I:]{0,2}(?P<denied>X)?|(?<![^.])[FR]{0,3}NR?(?=\.)")
_TURN = re.compile(r"(?<![^.,?])(?:T|W|XR)(?=[.,:])")


def in_english(text: str, shown: str, *, letters: bool = True) -> str:
    """`shown` is `text` with the options' texts hidden. Without `letters`, only cues like "answer:" change."""
    if not (parsed := parse(shown)):
        return text
    language, tokens = parsed
    symbols = "".join(token.symbol for token in tokens)
    edits = list(_choices(text, tokens, symbols, verb_last=language.verb_last)) if letters else []
    taken = {index for first, last, _ in edits for index in range(first, last)}
    edits += [edit for edit in _cues(text, tokens, symbols) if taken.isdisjoint(range(edit[0], edit[1]))]
    pieces = []
    done = 0
    for first, last, english in sorted(edits):
        pieces += [text[done : tokens[first].start], english]
        done = tokens[last - 1].end
    return re.sub(r"(?m)^ +| +(?= )", "", "".join([*pieces, text[done:]]))


def _cues(text: str, tokens: list[Token], symbols: str) -> Iterator[Edit]:
    for cue in _CUE.finditer(symbols):
        a_heading = cue[0][-1] in "NR"
        if not a_heading or text.startswith("\n", tokens[cue.end() - 1].end):
            denied = cue["denied"] or "X" in symbols[max(0, cue.start() - 2) : cue.start()]
            yield cue.start(), cue.end(), " answer: none " if denied else " answer: "
    if symbols.startswith("LP"):
        yield 1, 2, " because "
    for turn in _TURN.finditer(symbols):
        # "Wrong" alone is a turn only at the start of a sentence.
        if turn[0] == "T" or symbols.endswith("T,", 0, turn.start()) or not symbols.endswith(",", 0, turn.start()):
            yield turn.start(), turn.end(), " Wait"


def _choices(text: str, tokens: list[Token], symbols: str, *, verb_last: bool) -> Iterator[Edit]:
    done = 0
    answer_due = False
    for group in _LETTERS.finditer(symbols):
        start, end = group.span()
        before = _matched(_CLAUSE_BEFORE.search(symbols[max(done, start - REACH) : start]))
        after = _matched(_CLAUSE_AFTER.match(symbols, end, end + REACH))
        if not verb_last and symbols.startswith("L", end + len(after)):
            # In "B not A", the "not" belongs to A.
            after = re.sub(r"F*X[IFO]*$|[CN][FIO:]*$", "", after)
        near_before = _matched(_KNOWN_BEFORE.search(before))
        near_after = _matched(_KNOWN_AFTER.match(after))
        # "The answer is not A, but B".
        answer_due = answer_due and bool(re.fullmatch(r"[,PFIO]{0,6}", symbols[done:start]))
        if not re.search("[A-KM-Z]", near_before + group[0] + near_after) and not answer_due:
            continue
        form = _form("NI" if answer_due else before, after, verb_last=verb_last)
        answer_due = form == _WRONG and bool(re.search("N.*I", before))
        if form is None and "J" not in group[0]:
            continue
        sentence = re.split(r"[.?]|P", symbols[max(0, start - REACH) : start])[-1]
        if form != _WRONG and ("H" in sentence + near_after or "?" in after):
            form = ". If so, the answer is {}" if form == _STATED and "?" not in after else " whether {}"
        # An option's text stays after its letter, where the rules compare the two.
        kept = near_after.partition("_")[0] if form not in (_WRONG, _RIGHT) else near_after
        done = end + len(kept)
        letters = [text[token.start : token.end] for token in tokens[start:end] if token.symbol == "L"]
        follows = text[tokens[done - 1].end :][:1]
        written = _written(letters, stop_follows=follows == ".")
        english = (form or "{}").format(written) + (" " if follows.isalnum() else "")
        yield start - len(near_before), done, english


def _form(before: str, after: str, *, verb_last: bool) -> str | None:
    """The English for what a clause says of the letter in it."""
    near_before = _matched(_KNOWN_BEFORE.search(before))
    announced = _ANNOUNCES.search(before)
    ends_here = re.fullmatch(r"[A-Z]*(?:_.*)?\??", after)
    # What comes after "the answer is B" cannot deny it, unless the verb comes last.
    denying = near_before + (after if verb_last else "") if announced else before + after
    # Nor can what comes after "B is right".
    if not announced and re.match("[OFI_]*[RN][^XW]*?w", after):
        denying = before
    if re.search("[XW]", denying):
        return _WRONG
    if announced or re.match("[OF]*C" if verb_last else "F*CF*$", after):
        return _STATED
    if re.match(r"[OFI_J]*[RN]", after) and (re.match("[OF_]*I", after) or not re.match("[OF_J]*N", after)):
        return _RIGHT
    if ends_here and _MAY_ANNOUNCE.search(before):
        return _STATED
    if ends_here and (re.search("I[FO:]*$", before) or (not before.strip("F") and re.match("O?I", after))):
        return " it is {}"
    return " option {}" if near_before.rstrip("F").endswith("O") or after.startswith("O") else None


def _written(letters: list[str], *, stop_follows: bool) -> str:
    bare = [re.sub(r"\W", "", letter).upper() for letter in letters]
    # "A." keeps its dress, by which a review of the options is recognised.
    return bare[0] if stop_follows and len(bare) == 1 else " or ".join(f"({letter})" for letter in bare)


def _matched(found: re.Match[str] | None) -> str:
    return found[0] if found else ""
