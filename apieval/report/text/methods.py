"""The paragraph of a paper's methods section that says how a study's numbers were made."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from apieval.core.question import Metric
from apieval.core.records import REPLIES_FROM
from apieval.report.study.cells import FAILED, caveats_of
from apieval.report.study.columns import Column
from apieval.report.study.grid import Study
from apieval.report.study.privacy import public_text
from apieval.report.study.run_settings import ANSWERED_AS, PROTOCOL, values_of
from apieval.scoring.marked_run import STRICT
from apieval.scoring.repeats import ANY_RIGHT, MAJORITY, USUAL_ORDER
from apieval.storage.summaries import Summarised
from apieval.text import plural

_LONGEST_QUOTATION = 300
# For the words of a row's name that do not read well in a sentence.
_MEASURES = {
    MAJORITY: "score of the majority vote",
    ANY_RIGHT: "score of the best reply",
    USUAL_ORDER: "score in the usual order",
}
_IN_PROSE: dict[str, Callable[[str], str]] = {
    "model": "the model {}".format,
    "weights": "revision {}".format,
    "provider": "the {} provider".format,
    "server": "a local model ({})".format,
    ANSWERED_AS: "a server that {}".format,
    PROTOCOL: lambda words: f"the protocol of {words.removeprefix('like ')}",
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


def methods_paragraph(study: Study) -> str:
    runs = [run for row in study.rows for run in row.runs.values()]
    models = {(run.record["settings"]["model"], run.record["settings"].get("weights")) for run in runs}
    benchmarks = [_benchmark(column, study) for column in study.benchmarks]
    versions = sorted({str(run.record.get("apieval")) for run in runs})
    first, last = (pick(run.record["created"][:10] for run in runs) for pick in (min, max))
    when = f"on {first}" if first == last else f"between {first} and {last}"
    sentences = [
        f"We evaluated {plural(len(models), 'model')} with apieval {_listed(versions)}, in runs started {when}, on "
        f"{_listed(benchmarks)}.",
        *_settings(study, runs),
        *dict.fromkeys(map(_odd_replies, runs)),
        "Intervals are 95% Wilson intervals that treat the questions on one video as a cluster.",
    ]
    if len(study.rows) > 1:
        sentences.append(
            "Models are compared by a two-sided paired sign-flip test over videos, at the 5% level, with no correction "
            "for multiple comparisons."
        )
    return " ".join(sentences)


def _odd_replies(run: Summarised) -> str:
    if "marked_by" in run.record["benchmark"]:
        return "lmms-eval's tasks marked every reply by their own rules, truncated ones included."
    return "Replies that were unreadable, truncated or refused count as wrong."


def _benchmark(column: Column, study: Study) -> str:
    record = max((run.record for run in study.runs_on(column)), key=lambda record: record["created"])
    facts = [plural(sum(record["full_counts"].values()), "question")]
    if (revision := record["benchmark"]["revision"]) == record["benchmark"]["pinned_revision"]:
        facts.append(f"revision {revision[:7]}")
    measure = f"the task's {column.metric.name}" if "marked_by" in record["benchmark"] else _metric(column.metric)
    return f"{column.title} ({', '.join(facts)}; {measure})"


def _metric(metric: Metric) -> str:
    mean = "weighted mean" if metric.weights else "mean"
    measure = "" if metric.of == "value" else f" {_MEASURES.get(metric.of, metric.of)}"
    over = {None: "questions", "task": "tasks"}.get(metric.mean_over, f"values of {metric.mean_over}")
    if metric.group:
        groups = f"groups of questions by {metric.group}, each scored by the rule {metric.reduce}"
        over = f"{over} of {groups}" if metric.mean_over else groups
    where = _listed([f"{tag} is {value}" for tag, value in metric.where.items()])
    return f"{mean}{measure} over {over}{f' where {where}' if where else ''}"


def _in_title(column: Column) -> list[str]:
    return [words.removeprefix("with ") for words in column.variant.split(", ")]


def _phrases(run: Summarised, said: Sequence[str]) -> list[str]:
    record, settings, markers = run.record, run.record["settings"], run.summary.markers
    phrases = {
        name: _IN_PROSE.get(name, str)(value.words)
        for name, value in values_of(run).items()
        if value.words and value.words not in said
    }
    if settings.get("server"):
        phrases.pop("provider", None)
    if system := settings.get("system"):
        quoted = system if len(system) <= _LONGEST_QUOTATION else f"{system[:_LONGEST_QUOTATION]}…"
        phrases["system"] = f"the system prompt “{public_text(quoted, record)}”"
    selected, full = len(record["order"]), sum(record["full_counts"].values())
    by_task = "marked_by" in record["benchmark"]
    is_ours = not settings.get(REPLIES_FROM)
    more = {
        "the default temperature": is_ours and settings.get("temperature") is None,
        f"{'the task' if by_task else 'apieval'}'s default prompt": is_ours and not settings.get("custom_prompts"),
        f"{selected:,} of the {full:,} questions": selected < full,
        f"{record['repeats']} replies per question": record["repeats"] > 1,
        "apieval's standard parser": STRICT not in markers and not by_task,
        "a score of 0 for questions that failed": FAILED in caveats_of(run),
    }
    if limit := record.get("second_limit"):
        more[f"a second try with {limit:,} tokens if truncated"] = True
    return [
        *filter(None, phrases.values()),
        *(phrase for phrase, applies in more.items() if applies),
        *(public_text(words, record) for words in markers),
    ]


def _settings(study: Study, runs: Sequence[Summarised]) -> Iterator[str]:
    """Each setting is said once, of the widest group of runs that have it, unless its row or column says it."""
    left = {
        run: _phrases(run, [*(row.name.split(", ") if len(study.rows) > 1 else []), *_in_title(column)])
        for row in study.rows
        for column, run in row.runs.items()
    }

    def shared(group: Sequence[Summarised]) -> str:
        common = [phrase for phrase in left[group[0]] if all(phrase in left[run] for run in group)]
        for run in group:
            left[run] = [phrase for phrase in left[run] if phrase not in common]
        return _listed(common)

    if words := shared(runs):
        yield f"{'All runs' if len(runs) > 1 else 'The run'} used {words}."
    subjects: dict[str, list[str]] = defaultdict(list)
    for column in study.benchmarks:
        if len(group := list(study.runs_on(column))) > 1:
            subjects[shared(group)].append(column.title)
    yield from (f"On {_listed(titles)}, they used {words}." for words, titles in subjects.items() if words)
    subjects.clear()
    for row in study.rows:
        subjects[shared(list(row.runs.values()))].append(f"“{row.name}”")
        places: dict[str, list[str]] = defaultdict(list)
        for column in study.benchmarks:
            if run := row.runs.get(column):
                places[shared([run])].append(column.title)
        for words, titles in places.items():
            subjects[words and f"{words} on {_listed(titles)}"].append(f"“{row.name}”")
    yield from (f"{_listed(names)} used {words}." for words, names in subjects.items() if words)


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
