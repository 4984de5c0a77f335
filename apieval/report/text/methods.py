"""The paragraph of a paper's methods section that says how a study's numbers were made."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from apieval.core.question import Metric
from apieval.core.records import REPLIES_FROM
from apieval.report.study.grid import Study
from apieval.report.study.rows import Data, data_of
from apieval.report.study.run_settings import values_of
from apieval.scoring.marked_run import metrics_of
from apieval.storage.summaries import Summarised
from apieval.text import plural

_API_NAMES = {name.lower(): name for name in ("Gemini", "OpenAI", "Anthropic", "OpenRouter", "Azure")}
# For the words of a row's name that do not read well in a sentence.
_IN_PROSE: dict[str, Callable[[str], str]] = {
    "model": "the model {}".format,
    "weights": "revision {}".format,
    "provider": lambda name: "" if name in ("local", "python") else f"the {_API_NAMES.get(name, name)} API",
    "server": lambda kind: "a Python function" if kind == "python" else f"a local server ({kind})",
    "endpoint": lambda _: "",
    "media": lambda words: "frames sent as images" if words == "images" else words,
    "sampling": lambda words: f"sampling at {words}" if words.endswith("fps") else f"{words} per question",
    "size": "frames resized to {}".format,
    "max_pixels": "{} per frame".format,
    "max_output_tokens": lambda words: f"at most {words.split()[-1]} output tokens",
    "effort": "reasoning {}".format,
    "strategy": "the {} strategy".format,
    "probe": "the {}".format,
    "probe_seed": "probe {}".format,
    "extra_body": "the request fields {}".format,
}
_WHEN_UNSET = {"temperature": "the default temperature"}


def methods_paragraph(study: Study) -> str:
    runs = [run for row in study.rows for run in row.source.runs.values()]
    models = {(run.record["settings"]["model"], run.record["settings"].get("weights")) for run in runs}
    benchmarks = [_benchmark(data, study, runs) for data in study.benchmarks]
    versions = sorted({str(run.record.get("apieval")) for run in runs})
    first, last = (pick(run.record["created"][:10] for run in runs) for pick in (min, max))
    when = f"on {first}" if first == last else f"between {first} and {last}"
    return " ".join(
        [
            f"We evaluated {plural(len(models), 'model')} with apieval {_listed(versions)}, in runs started {when}, on "
            f"{_listed(benchmarks)}.",
            *_settings(study, runs),
            "Replies that were unreadable, truncated or refused count as wrong.",
            "Intervals are 95% Wilson intervals that treat the questions on one video as a cluster.",
            "Models are compared by a two-sided paired sign-flip test over videos, at the 5% level, with no correction "
            "for multiple comparisons." * (len(study.rows) > 1),
        ]
    ).strip()


def _benchmark(data: Data, study: Study, runs: Sequence[Summarised]) -> str:
    record = max((run.record for run in runs if data_of(run) == data), key=lambda record: record["created"])
    facts, revision = [plural(sum(record["full_counts"].values()), "question")], record["benchmark"]["revision"]
    facts += [f"revision {revision[:7]}"] if revision == record["benchmark"]["pinned_revision"] else []
    return f"{study.benchmarks[data].title} ({', '.join(facts)}; {_metric(metrics_of(record)[0])})"


def _metric(metric: Metric) -> str:
    mean = "weighted mean" if metric.weights else "mean"
    measure = "" if metric.of == "value" else f" {metric.of}"
    over = {None: "questions", "task": "tasks"}.get(metric.mean_over, f"values of {metric.mean_over}")
    where = _listed([f"{tag} is {value}" for tag, value in metric.where.items()])
    return f"{mean}{measure} over {over}{f' where {where}' if where else ''}"


def _phrases(run: Summarised, row_name: str) -> list[str]:
    record, values = run.record, values_of(run)
    unset = {} if REPLIES_FROM in values else _WHEN_UNSET
    phrases = [
        _IN_PROSE.get(name, str)(value.words) if value.words else unset.get(name, "")
        for name, value in values.items()
        if not value.words or value.words not in row_name.split(", ")
    ]
    selected, full = len(record["order"]), sum(record["full_counts"].values())
    phrases += [f"{selected:,} of the {full:,} questions"] * (selected < full)
    phrases += [f"the mean of {record['repeats']} replies per question"] * (record["repeats"] > 1)
    phrases += [f"{judge} as the judge" for judge in run.summary.judges]
    phrases += [
        f"a second try with {redo['max_output_tokens']:,} tokens if truncated" for redo in record.get("redo", ())
    ]
    return list(filter(None, phrases))


def _settings(study: Study, runs: Sequence[Summarised]) -> Iterator[str]:
    """Each setting is said once, of the widest group of runs that have it, unless a row's name says it."""
    left = {
        run: _phrases(run, row.name if len(study.rows) > 1 else "")
        for row in study.rows
        for run in row.source.runs.values()
    }

    def shared(group: Sequence[Summarised]) -> str:
        common = [phrase for phrase in left[group[0]] if all(phrase in left[run] for run in group)]
        for run in group:
            left[run] = [phrase for phrase in left[run] if phrase not in common]
        return _listed(common)

    if words := shared(runs):
        yield f"{'All runs' if len(runs) > 1 else 'The run'} used {words}."
    subjects: dict[str, list[str]] = defaultdict(list)
    for data, column in study.benchmarks.items():
        if len(group := [run for run in runs if data_of(run) == data]) > 1:
            subjects[shared(group)].append(column.title)
    yield from (f"On {_listed(titles)}, they used {words}." for words, titles in subjects.items() if words)
    subjects.clear()
    for row in study.rows:
        subjects[shared(list(row.source.runs.values()))].append(f"“{row.name}”")
        places: dict[str, list[str]] = defaultdict(list)
        for data, column in study.benchmarks.items():
            if run := row.source.runs.get(data):
                places[shared([run])].append(column.title)
        for words, titles in places.items():
            subjects[words and f"{words} on {_listed(titles)}"].append(f"“{row.name}”")
    yield from (f"{_listed(names)} used {words}." for words, names in subjects.items() if words)


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
