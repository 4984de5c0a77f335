"""Any text as LaTeX that prints it, with no package, in any font encoding and under pdfLaTeX."""

import re
import unicodedata
from string import ascii_letters

from apieval.text import inert

_COMMANDS = {
    "\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "|": "textbar", "<": "textless",
    ">": "textgreater", "`": "textasciigrave", "…": "dots",
    "–": "textendash", "—": "textemdash", "‘": "textquoteleft", "’": "textquoteright", "“": "textquotedblleft",
    "”": "textquotedblright", "ß": "ss", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE", "ø": "o", "Ø": "O", "ł": "l",
    "Ł": "L", "ı": "i", "£": "pounds", "€": "texteuro", "°": "textdegree",
}  # fmt: skip
_MATHS = {"×": "times", "±": "pm", "≤": "le", "≥": "ge", "≈": "approx", "→": "to", "·": "cdot", "µ": "mu"}
# As text, these come from a font that is often installed only as bitmaps.
_MATHS |= {"†": "dagger", "‡": "ddagger", "§": "mathsection", "¶": "mathparagraph"}
_MATHS |= {c: unicodedata.name(c).split()[-1].lower().replace("lamda", "lambda") for c in "αβγδεζηθικλμνξπρστυφχψω"}
_MATHS |= {c: unicodedata.name(c).split()[-1].title().replace("Lamda", "Lambda") for c in "ΓΔΘΛΞΠΣΦΨΩ"}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_SPELLINGS = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"\\{command}{{}}" for character, command in _COMMANDS.items()}
    | {character: f"$\\{command}$" for character, command in _MATHS.items()}
    # After the \\ that ends a row, [ and * would be taken for its arguments.
    | {"[": "{[}", "]": "{]}", "*": "{*}", '"': r"\texttt{\char34}"}
)


def latex_text(text: str) -> str:
    flat = unicodedata.normalize("NFC", " ".join(inert(text).split()))
    # Two of these in a row would be set as one dash or quotation mark.
    return re.sub(r"([-',])(?=\1)", r"\1{}", "".join(map(_spelling, flat)))


def _spelling(character: str) -> str:
    if character in _SPELLINGS or character.isascii():
        return _SPELLINGS.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0] in ascii_letters and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    # pdfLaTeX stops at a character that it has no font for. XeLaTeX and LuaLaTeX take any.
    return rf"{{\ifdefined\Umathcode{{}}{character}\else{{}}[U+{ord(character):04X}]\fi}}"
