"""Finding where a reply says that its answer is. What the answer means is left to the readers."""

import json
import re
from collections.abc import Iterator

from apieval.answers.reading.text import sentence_before

# A reply that loops can announce hundreds of answers.
MOST_STATEMENTS = 12
STATEMENT_LENGTH = 800

_JSON_FIELD = re.compile(
    r"""["'](?:(?:final|correct|best|selected|chosen|predicted)[_ ]?)?"""
    r"""(?:answer(?:[_ ]?(?:choice|letter))?|(?P<vague>choice|option|letter|prediction))["']\s*:\s*""",
    re.IGNORECASE,
)
_TAG = re.compile(
    r"(?:<(?:final_?)?answer ?[>:]|(?<![/\w])answer>)\s*((?:(?!</|<answer).)+)", re.IGNORECASE | re.DOTALL
)
_BETWEEN_TAGS = re.compile(r"</answer>\s*(or|and|,)\s*<answer>")
_BOX = re.compile(r"\\boxed ?\{((?:[^{}]|\{[^{}]*\})+)|\[\[([^\[\]]+)\]\]")
_BETWEEN_BOXES = re.compile(r"\}\s*(or|and|,)\s*\\boxed\{")

_LIKELY = "likely|probable|plausible|appropriate|suitable|accurate|fitting|reasonable|logical"
_ANSWER_NOUN = rf"""
    (?<!to\ )answer(?!\ (?:choices|options|with)\b)
  | (?:best|correct|right|final|my|chosen|selected)\ (?:\w+\ )?
        (?:answers|options?|choices?|one|guess|pick|match|fit|description|response|order|sequence|list|positions?)
  | closest | most\ (?:{_LIKELY}) | (?:option|choice)\ that\ best"""
_CUE = re.compile(
    rf"""\b(?:{_ANSWER_NOUN})\b
            (?: [^\n.:]{{0,160}}?\b(?:is|are|be)\b   # the answer to this question is
              | [^\n.:]{{0,30}}?[:=]                 # Answer (one letter):
              | \ [-–—] | \]? (?=\n|\ (?!(?-i:a)$)\(?\w\)?\.?$))  # a heading, or "Answer C"
      | \b(?:I|we)(?:\ would|'d|\ will|'ll|'m|\ am)?
            \ (?:choose|pick|select|say|guess|go(?:ing)?\ with|lean(?:ing)?\ towards?)\b
      | \b(?:had|have|forced)\ to\ (?:guess|choose|pick),
      | ^(?:option|choice|selection|conclusion|verdict|correct):
      | \b(?:chang|revis|correct|updat|switch)\w*\ (?:my|the)\ (?:answer|choice)(?:\ from\ \(?\w\)?)?\ to\b""",
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)
_FILLER = re.compile(
    r"(?:[\s:,]|(?:therefore|thus|then|clearly|definitely|probably|(?:most )?likely|actually|indeed|either|both"
    r"|I think|it is|it's|it would be|that)\b|not \(?\w\)?,? (?:but|it is|it's)\b)*",
    re.IGNORECASE,
)
# What comes before a cue can show that it is not the model's own answer.
_DISOWNED = re.compile(
    r"\b(?:wrong|incorrect|other|another|alternative|second|next|tempting|each|initial|previous)[ -](?:\w+ )?$"
    r"|(?:\bwhether|\b(?:tell|check|see|sure|know) if|(?:n't|not|might|may) think)\b(?:(?!\bbut\b)[^,;])*$"
    r"|\bto (?:find|determine|choose|identify|select) the (?:\w+ )?$",
    re.IGNORECASE,
)
# A later statement outweighs an earlier one, unless it is made in passing.
_PASSING = re.compile(r"would be$|^(?:most|closest)\b(?!.*(?:answer|option|choice))", re.IGNORECASE)
_CONCLUDING = re.compile(r"\b(?:therefore|thus|so|hence|final)\b|\b(?:but|however),? the $", re.IGNORECASE)
_OF_ANOTHER = re.compile(r"\b(?:distractor|wrong|incorrect|not)\b", re.IGNORECASE)
_SUPPOSING = re.compile(
    r"(?:^\W*|[(:] ?)(?:if|had|unless|otherwise|alternatively)\b(?! (?:I|forced)\b)"
    r"|\b(?:might|may|could) (?:also )?be$",
    re.IGNORECASE,
)


def json_field(text: str) -> str | None:
    """The value of the last answer field. The JSON around it need not be whole."""
    fields = list(_JSON_FIELD.finditer(text))
    # Several "option" fields are a review of the options.
    fields = [field for field in fields if not field["vague"]] or (fields if len(fields) == 1 else [])
    if not fields:
        return None
    rest = text[fields[-1].end() :]
    try:
        value = json.JSONDecoder().raw_decode(rest[:STATEMENT_LENGTH])[0]
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    except (ValueError, RecursionError):
        return rest.partition("}")[0]


def tagged(text: str) -> str | None:
    found = _TAG.findall(_BETWEEN_TAGS.sub(r" \1 ", text))
    return found[-1].strip() if found else None


def boxed(text: str) -> str | None:
    found = _BOX.findall(_BETWEEN_BOXES.sub(r" \1 ", text))
    return "".join(found[-1]).strip() if found else None


def statements(text: str, *, supposed: bool = False) -> Iterator[str]:
    """What follows "the answer is" and its kin, weightiest first. `supposed` picks those with "if" or "might"."""
    found = []
    for cue in list(_CUE.finditer(text))[-MOST_STATEMENTS:]:
        before = sentence_before(text, cue.start())
        if _DISOWNED.search(before) or _OF_ANOTHER.search(cue[0]):
            continue
        if bool(_SUPPOSING.search(before + cue[0])) == supposed:
            found.append((not _PASSING.search(cue[0]) or bool(_CONCLUDING.search(before)), cue.end()))
    for _, start in sorted(found, reverse=True):
        yield _FILLER.sub("", text[start : start + STATEMENT_LENGTH], count=1)


def marked_answer(text: str) -> tuple[str, str] | None:
    """The name of the rule and the text that it found, where a field, a tag or a box holds the answer."""
    for rule, find in (("json", json_field), ("tagged", tagged), ("boxed", boxed)):
        if (found := find(text)) is not None:
            return rule, found
    return None
