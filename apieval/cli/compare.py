from pathlib import Path

from apieval import api
from apieval.cli.main import OK
from apieval.cli.terminal import JsonFlag, complain, show, show_json, show_table
from apieval.report.tables import comparison_table

_FLIPS_SHOWN = 8


def compare(a: Path, b: Path, /, *, json: JsonFlag = False) -> int:
    """Test the difference between two runs, paired on the questions that they share. Differences are B minus A.

    Args:
        a: A run's folder.
        b: Another.
    """
    comparison = api.compare(a, b)
    for warning in comparison.warnings:
        complain(warning, "Warning")
    if json:
        show_json(comparison.to_json())
        return OK
    show(f"A: {a}\nB: {b}")
    for name, (first, second) in comparison.settings.items():
        show(f"  {name}: {'differs' if 'prompts' in name else f'{first} in A, {second} in B'}")
    show("" if comparison.settings else "  The settings are the same.\n")
    show_table(comparison_table(comparison))
    for side, ids in zip("AB", comparison.flipped.values(), strict=True):
        more = ", and more in --json" if len(ids) > _FLIPS_SHOWN else ""
        show(f"Right only in {side} ({len(ids)}): {', '.join(ids[:_FLIPS_SHOWN]) or 'none'}{more}")
    return OK
