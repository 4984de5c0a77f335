"""A number, which may have a unit."""

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, ClassVar

from apieval.answers.kinds.kind import (
    SWITCH,
    Accepted,
    AnswerKind,
    Mark,
    Option,
    Parser,
    items_of,
    one_or_all,
    texts_or_none,
)
from apieval.answers.reading import strict
from apieval.answers.reading.number import read_number
from apieval.answers.reading.parts.quantities import Quantity, as_json, quantities, respelt, spaced_fractions
from apieval.answers.reading.parts.units import Unit, unit_asked_in, unit_named
from apieval.answers.reading.text import Reading, plain
from apieval.core.cells import RowError, shown
from apieval.core.rows import Row

_TOLERANCE = re.compile(r"(\d{1,18}(?:\.\d{0,20})?(?:e-?\d\d?)?|\.\d{1,20}) ?(%?)")
_MRA_TOLERANCES = [Fraction(step, 20) for step in range(1, 11)]


class Number(AnswerKind):
    prompt = "Question: {question}\nAnswer with one number, and its unit if it has one."
    strict_readers = strict.NUMBER
    marking_options: ClassVar = {
        "tolerance": Option(lambda value: bool(_TOLERANCE.fullmatch(str(value))), 'a number, or a share such as "10%"'),
        "mra": SWITCH,
        "unit": Option(lambda value: bool(unit_named(str(value))), 'a known unit, such as "cm", "m2", "s" or "kg"'),
    }

    def check_marking(self, marking: Mapping[str, Any]) -> None:
        super().check_marking(marking)
        if marking.get("mra") and "tolerance" in marking:
            raise RowError("`marking` has both `mra` and `tolerance`; keep one of them")

    def fits(self, answer: Any, options: Sequence[str]) -> bool:
        return not options and all(map(_quantity, answer if isinstance(answer, Accepted) else [answer]))

    def gold(self, answer: Any, options: Sequence[str]) -> Any:
        """A number, or a text such as "2.5 m" if the cell names a unit. Or a list of those, of which any is right."""
        golds = []
        for item in items_of(answer):
            if (found := _quantity(item)) is None:
                raise RowError(f'`answer` must be a number, such as 3 or "2.5 m", not {shown(answer)}')
            golds.append(f"{as_json(found.value)} {found.unit.symbol}" if found.unit else as_json(found.value))
        return one_or_all(golds)

    def read(self, reply: str, row: Row, parser: Parser) -> Reading:
        return self.strict_reading(reply, row, parser) or read_number(reply, row["question"], unit_of(row))

    def meaning(self, answer: Any, row: Row) -> Any:
        """The number in the row's unit."""
        if isinstance(answer, list):
            return sorted(self.meaning(one, row) for one in answer)
        if not isinstance(answer, str):
            return answer
        number, _, symbol = answer.partition(" ")
        found = Quantity(Fraction(number), unit_named(symbol), 0, 0)
        return as_json(found.converted(unit_of(row)) or found.value)

    def mark(self, reading: Reading, row: Row) -> Mark:
        if reading.prediction is None:
            return Mark(*reading, 0.0)
        golds = [self.meaning(gold, row) for gold in accepted_numbers(row)]
        return Mark(*reading, max(_value(reading, gold, row.get("marking", {})) for gold in golds))


def accepted_numbers(row: Row) -> list[Any]:
    return row["gold"] if isinstance(row["gold"], list) else [row["gold"]]


def _value(reading: Reading, gold: float, marking: Mapping[str, Any]) -> float:
    if marking.get("mra") and reading.rule == "strict" and gold:
        share = abs(reading.prediction - gold) / abs(gold)
        return sum(1 for limit in strict.VSIBENCH_TOLERANCES if share <= limit) / 10
    # Decimal arithmetic, so that 1.1 is within 0.1 of 1.
    size = abs(Fraction(str(gold)))
    error = abs(Fraction(str(reading.prediction)) - Fraction(str(gold)))
    if marking.get("mra"):
        return sum(error <= limit * size for limit in _MRA_TOLERANCES) / 10
    amount, percent, _ = str(marking.get("tolerance", 0)).partition("%")
    return float(error <= Fraction(amount.strip()) * (size / 100 if percent else 1))


def _quantity(answer: Any) -> Quantity | None:
    texts = texts_or_none(answer)
    if len(texts) != 1 or len(texts[0]) > 100:
        return None
    text = respelt(plain(spaced_fractions(texts[0]))).removeprefix("+").removesuffix(".").removesuffix(" times")
    found = quantities(text)
    return found[0] if found and (found[0].start, found[0].end) == (0, len(text)) else None


def unit_of(row: Row) -> Unit | None:
    """The unit that a bare number is in. The question's comes before the gold cell's, as the model sees only that."""
    own = next((unit_named(gold.partition(" ")[2]) for gold in accepted_numbers(row) if isinstance(gold, str)), None)
    marking = row.get("marking", {})
    asked = unit_named(marking["unit"]) if "unit" in marking else unit_asked_in(row["question"])
    return asked if asked and (not own or own.measures == asked.measures) else own
