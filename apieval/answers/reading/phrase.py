"""Reading a short answer in words, or a yes or no, from a reply."""

import re

from apieval.answers.reading.parts import answer_markers
from apieval.answers.reading.text import GIVING_UP, Reading, plain, readable, sentences, words

# A longer answer can match nothing, and is kept only to be shown.
LONGEST_ANSWER = 1000
YES_OR_NO = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}

_ARTICLES = {"a", "an", "the"}
_GRAMMAR = {"is", "are", "was", "were", "do", "does", "did", "has", "have", "it", "its", "he", "she", "they", "there"}
_SETTING = re.compile(r"(?i)\b(?:in|from|based on|according to) (?:the|this) (?:video|clip)\b")
_NEGATIONS = {"not", "no", "never"}
_SAID = re.compile(
    r"(?i)(?:^|(?<=[,:;] ))\W*(yes|no|true|false)(?=[^\w\s/]|\s*$| [-–—(]| (?:the|it|he|she|they|there|because)\b)"
)
_BOTH = re.compile(r"(?i)\b(?:yes|no|true|false)\W* ?(?:/|or|and) \W?(?:yes|no|true|false)\b")


def normalised(text: str) -> str:
    """Without case, punctuation or articles, and with small numbers in digits."""
    every = words(re.sub(r"(?<=\w)'(?=\w)", "", plain(text)))
    return " ".join([word for word in every if word not in _ARTICLES] or every) or text.strip()


def read_phrase(reply: str) -> Reading:
    text = readable(reply)
    stated = (("stated", part) for statement in answer_markers.statements(text) for part in sentences(statement)[:1])
    rule, answer = answer_markers.marked_answer(text) or next(stated, ("whole", text))
    return Reading(answer.strip()[:LONGEST_ANSWER] or None, rule if answer.strip() else None)


def says(answer: str, gold: str, question: str) -> bool:
    """Whether `answer` is `gold`, alone or among the question's own words, as in "The kite is red"."""
    given = normalised(answer)
    wanted = normalised(gold)
    if given == wanted:
        return True
    around = f" {normalised(_SETTING.sub('', answer))} ".split(f" {wanted} ")
    # A question that names the answer names the other choices too.
    asked = f" {normalised(question)} "
    allowed = _GRAMMAR | (set() if f" {wanted} " in asked and " or " in asked else set(asked.split()) - _NEGATIONS)
    return len(around) == 2 and set(" ".join(around).split()) <= allowed


def read_yes_or_no(reply: str, question: str) -> Reading:
    text = readable(reply)
    if marked := answer_markers.marked_answer(text):
        return Reading(read_yes_or_no(marked[1], question).prediction, marked[0])
    for statement in answer_markers.statements(text):
        if _SAID.match(statement) or _BOTH.match(statement):
            return Reading(_agreed(sentences(statement)[:1]), "stated")
    parts = sentences(text)
    if any(_SAID.search(part) for part in parts):
        return Reading(_agreed(parts), "said")
    return _restated(parts[0], question) if parts else Reading(None, None)


def _agreed(parts: list[str]) -> str | None:
    said = {YES_OR_NO.get(word.lower()) for part in parts for word in _SAID.findall(part)}
    return said.pop() if len(said) == 1 and not any(map(_BOTH.search, parts)) else None


def _restated(sentence: str, question: str) -> Reading:
    """ "The man is not running" answers "Is the man running?"."""
    given = _claim(sentence)
    asked = _claim(question)
    if "?" in sentence or GIVING_UP.search(sentence) or not asked or [w for w in given if w not in _NEGATIONS] != asked:
        return Reading(None, None)
    return Reading("yes" if given == asked else "no", "restated")


def _claim(text: str) -> list[str]:
    text = _SETTING.sub("", text).replace("n't", " not")
    return [word.removesuffix("s") for word in normalised(text).split() if word not in _GRAMMAR]
