"""Finding where a reply turns back on itself, with a "wait" or a "sorry" that may or may not change its choice."""

import re

from apieval.answers.reading.parts.options import Letters, Options
from apieval.answers.reading.text import sentences

# Bounds the work on a reply that loops.
MOST_TURNS = 4

_TURN = re.compile(
    r"""(?:[.!?,;:()>}\n—–。]|\ -)\ ?(?:(?:but|oh|ah|ok|okay),?\ )?
        (?:(?: wait(?:\ a\ \w+)? | actually | (?:I'm\ )?sorry | (?:wh)?oops | hm+ | h[ao](?:ld|ng)\ on
             | (?:my\ )?apologies | I\ apologi[sz]e | my\ bad | I\ mean | or\ rather | instead(?!\ of) | in\ fact
             | (?:no|nope|edit|update|revised|rather)(?=[,.:!]) | never\ ?mind
             | that(?:'s|\ is)\ (?:wrong|not\ right)(?=,)
             | (?:up)?on\ (?:\w+\ )?(?:reflection|review|inspection|look|thought)
             | (?:looking|checking|watching|thinking)\ (?:\w+\ ){0,4}(?:again|closer|closely|carefully)
             | (?:after\ )?re-?(?:consider|check|think|examin|watch|evaluat)\w*
             | let\ me\ (?:re-?\w+|correct\ \w+) | I(?:\ have|'ve)?\ changed\ my\ mind | I\ mis\w+
           )\b[\s,.:!—–-]{0,6}){1,4}""",
    re.IGNORECASE | re.VERBOSE,
)
_LONE_LETTER = re.compile(r"(?<![\w'-])([A-Z])(?![\w'-])")
_DENIAL = (
    r"(?i:\b(?:not|isn't|can't|cannot)(?: be)?(?: option)?) \(?{0}\b"
    r"|\b{0}\)? (?:is|was)(?:n't| not| wrong| incorrect)"
)
_SETS_ASIDE = re.compile(
    r"\b(?:not|no|never|if|whether|wrong|incorrect|unlikely|check|earlier|later|before|after)\b|n't|\?", re.IGNORECASE
)


def after_turns(text: str) -> list[str]:
    """What follows each of the last turns, the last first."""
    return [text[turn.end() :] for turn in reversed(list(_TURN.finditer(text))[-MOST_TURNS:])]


def unsettles(rest: str, chosen: Letters, options: Options) -> bool:
    """Whether the words after a turn deny the chosen letter, or bring up another in its place."""
    if any(re.search(_DENIAL.format(letter), rest) for letter in chosen & options.texts.keys()):
        return True
    raised: Letters = set()
    for sentence in sentences(options.hidden_in(rest))[:3]:
        if not _SETS_ASIDE.search(sentence):
            raised |= {
                found[1]
                for found in _LONE_LETTER.finditer(sentence)
                if found[1] not in options.letter_words or not re.match(r" [a-z]", sentence[found.end() :])
            }
    return bool(raised & options.texts.keys()) and not raised & chosen
