"""A published figure in words, beside one run or several."""

from collections import defaultdict
from collections.abc import Mapping

from apieval.run.published import Published
from apieval.text import percent


def in_brief(published: Published) -> str:
    metric, figure = next(iter(published.scores.items()))
    return f"{metric} {figure}"


def published_lines(published: Published) -> list[str]:
    settings = f" ({published.settings})" if published.settings else ""
    if published.command:
        return [f"Published for {published.name}: {in_brief(published)}{settings}. To repeat it: {published.command}"]
    figures = ", ".join(f"{metric} {figure}" for metric, figure in published.scores.items())
    ours = ", ".join(f"{metric} {percent(value)}" for metric, value in published.ours.items())
    return [
        f"Published for {published.name}: {figures}{settings}",
        *([f"  This run: {ours}"] if ours else []),
        *(f"  {heading}: {'; '.join(items)}" for heading, items in _remarks(published).items() if items),
    ]


def study_lines(by_label: Mapping[str, Published]) -> list[str]:
    """What holds for several runs is said once. The figures of protocols are in the table above."""
    like = {label: one for label, one in by_label.items() if not one.command}
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for label, one in like.items():
        for heading, items in _remarks(one).items():
            for item in items:
                groups[heading, item].append(label)
    remarks: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (heading, item), labels in groups.items():
        remarks["" if len(labels) == len(like) else f", for {' and '.join(labels)}", heading].append(item)
    lines = [f"{heading}{scope}: {'; '.join(items)}" for (scope, heading), items in remarks.items()]
    known = (line for one in by_label.values() if one.command for line in published_lines(one))
    return [*lines, *dict.fromkeys(known)]


def _remarks(published: Published) -> dict[str, list[str]]:
    copied = ", read in a copy" if published.seen_in == "copy" else ""
    return {
        "Source": [f"{published.source} ({published.by}{copied})"] if published.source else [],
        "Differs": published.differs,
        "Unknown, so it may differ": published.may_differ,
    }
