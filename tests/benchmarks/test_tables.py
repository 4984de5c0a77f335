"""A table gives the same questions in every format and however it was saved, or says what is wrong with it."""

import datetime
import re
import zipfile
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apieval.benchmarks.load import load
from apieval.benchmarks.tables import rows as tables
from apieval.benchmarks.tables import table as limits
from apieval.benchmarks.tables.rows import read_table
from apieval.core.cells import as_text, is_empty
from apieval.core.question import describe
from apieval.errors import ApievalError
from tests.benchmarks.sheets import SUFFIXES, save, workbook

HEADER = ["Clip", "Prompt", "A", "B", "C", "Gold", "Start", "Level"]
ROWS = [
    ["a.mp4", 'What falls, "first"?', "cup", "pen; red", "café", "B", 0.1, "easy"],
    ["b.mp4", "How many\njumps?", 2, None, 3, "c", None, "Hard"],
    ["b.mp4", "How far?", None, None, None, 2.5, 3, "hard"],
]
COLUMNS = ["video=Clip", "question=Prompt", "candidates=A,B,C", "answer=Gold"]
PLAIN = ["video", "question", "candidates", "answer"]
TITLE = [["Lab questions, spring; draft"], [], ["Exported", "2026-03-01"], []]


def loaded(path, column=COLUMNS, answers="letter"):
    benchmark = load(str(path), column=column, answers=answers)
    if benchmark.problems:
        raise ApievalError(describe(benchmark.problems))
    return benchmark


def one(candidates, answer, answers=None):
    question = loaded(save("q.csv", PLAIN, [["a.mp4", "?", candidates, answer]]), (), answers).questions[0]
    return question.options, question.gold


@pytest.mark.parametrize(
    ("suffix", "saving"),
    [
        *((suffix, {}) for suffix in SUFFIXES),
        *((suffix, {"above": TITLE}) for suffix in ("csv", "tsv", "XLSX")),
        ("CSV", {"above": TITLE, "delimiter": ";", "encoding": "utf-8-sig"}),
        ("csv", {"above": [["sep=;"]], "delimiter": ";"}),
        ("csv", {"encoding": "cp1252"}),
        ("txt", {"encoding": "utf-16"}),
        ("jsonl", {"encoding": "utf-16"}),
    ],
)
@pytest.mark.parametrize("spelt", [str, lambda name: f" {name.swapcase()} "], ids=["as named", "respelt"])
def test_every_format_gives_the_same_questions(suffix, saving, spelt):
    benchmark = loaded(save(f"lab.{suffix}", list(map(spelt, HEADER)), ROWS, **saving))
    assert [(q.id, q.text, q.options, q.gold, q.segments[0].start, *q.tags.values()) for q in benchmark.questions] == [
        ("lab/0", 'What falls, "first"?', ["cup", "pen; red", "café"], "B", 0.1, "easy"),
        ("lab/1", "How many\njumps?", ["2", "3"], "B", None, "Hard"),
        ("lab/2", "How far?", [], 2.5, 3, "Hard"),
    ]
    assert benchmark.annotations_sha256 == loaded(save("lab.jsonl", HEADER, ROWS)).annotations_sha256


cells = st.none() | st.integers(-(10**9), 10**9) | st.text("ab é,;\"'\n\t\\<&[]日", max_size=8)


@settings(max_examples=60)
@given(
    rows=st.lists(st.tuples(st.integers(0, 99), cells, cells), min_size=1, max_size=4),
    suffix=st.sampled_from(SUFFIXES),
    delimiter=st.sampled_from(",;\t"),
    above=st.lists(st.lists(st.text("Title ,;", max_size=6), max_size=5), max_size=3),
)
def test_any_table_is_read_as_it_was_written(tmp_path_factory, rows, suffix, delimiter, above):
    def texts(table):
        return [[None if is_empty(cell) else as_text(cell, "") for cell in row] for row in table]

    path = save(tmp_path_factory.getbasetemp() / f"any.{suffix}", ["id", "reply", "more"], rows, above, delimiter)
    assert texts(row.values() for _, row in read_table(path, ["id", "reply"])) == texts(rows)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@settings(max_examples=30)
@given(place=st.floats(0, 1), noise=st.binary(max_size=6), cut=st.booleans())
def test_a_damaged_table_is_read_or_named(tmp_path_factory, suffix, place, noise, cut):
    if not (whole := tmp_path_factory.getbasetemp() / f"whole.{suffix}").exists():
        save(whole, HEADER, ROWS)
    content, path = whole.read_bytes(), whole.with_stem("damaged")
    at = int(place * len(content))
    path.write_bytes(content[:at] + noise + (b"" if cut else content[at + len(noise) :]))
    try:
        assert 0 < len(loaded(path).questions) <= len(ROWS)
    except ApievalError as error:
        assert path.name in str(error)


@pytest.mark.parametrize(
    ("candidates", "answer", "answers", "expected"),
    [
        ('["x", "y"]', "Y", None, (["x", "y"], "B")),
        ("['x', \"y's\"]", "(b)", "letter", (["x", "y's"], "B")),
        ("['x' 'y'\n 'z']", "1", "index0", (["x", "y", "z"], "B")),
        ("[3, 2, 1]", "1.0", "index1", (["3", "2", "1"], "A")),
        ("[3, 2, 1]", "1", "text", (["3", "2", "1"], "C")),
        ('["x", "x"]', "B", "letter", (["x", "x"], "B")),
        ('["x", "y"]', '["B", "A"]', "letter", (["x", "y"], ["B", "A"])),
        ('["A. left", "B. right"]', "B. right", None, (["left", "right"], "B")),
        ('["(a) left", "(b) right"]', "right", None, (["left", "right"], "B")),
        ('["A) left", "", "C) right"]', "C", "letter", (["left", "right"], "B")),
        ('["A. Lincoln", "J. Adams"]', "J. Adams", None, (["A. Lincoln", "J. Adams"], "B")),
        ('["A - B", "B - A"]', "B - A", None, (["A - B", "B - A"], "B")),
        ('{"b": "y", "a": "x"}', "A", "letter", (["x", "y"], "A")),
        ("{'A': 'x', 'B': None, 'D': 'y'}", "D", "letter", (["x", "y"], "B")),
        ('{"option_1": "x", "option_2": "y"}', "2", "index1", (["x", "y"], "B")),
        ('{"A": "", "B": ""}', "E", "letter", ([], "E")),
        ("A. x\nand more\nB.y", "B", "letter", (["x and more", "y"], "B")),
        ("(A) plan B. or not, (B) y", "y", None, (["plan B. or not", "y"], "B")),
        ('["[x, 1]", "[1, 2]"]', " [1,  2]", None, (["[x, 1]", "[1, 2]"], "B")),
    ],
)
def test_options_and_answers_in_each_style(candidates, answer, answers, expected):
    assert one(candidates, answer, answers) == expected


@pytest.mark.parametrize(
    ("candidates", "answer", "answers", "said"),
    [
        ("[3, 2, 1]", "1", None, "--answers text, or --answers index0 or index1"),
        ('["B", "A"]', "A", None, "--answers text, or --answers letter"),
        ('["x", "y"]', "B", None, "add --answers letter"),
        ('["x", "y"]', "2", "index0", "names no option"),
        ('["x", "y"]', "B. x", "letter", "names no option"),
        ("A. x\nB. y\nD. z", "B", "letter", "`candidates` must be a list"),
        ('{"cup": "x", "pen": "y"}', "x", None, "keys of `candidates` must be letters"),
        (None, "B", "letter", "give `candidates`"),
        (None, "#N/A", None, "holds the error #N/A"),
    ],
)
def test_an_answer_is_never_guessed(candidates, answer, answers, said):
    with pytest.raises(ApievalError, match=said):
        one(candidates, answer, answers)


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({}, "--answers text, or --answers index0 or index1"),
        ({"kind": "counting"}, "rename the column"),
        ({"subtitles": {"by": "me"}}, "`subtitles` holds an object"),
    ],
)
def test_json_is_held_to_the_rules_of_any_table(more, said):
    with pytest.raises(ApievalError, match=said):
        loaded(save("q.jsonl", [*PLAIN, *more], [["a.mp4", "?", [3, 2, 1], 1, *more.values()]]), (), None)


def test_a_column_that_is_given_to_another_field_is_not_also_itself():
    path = save("q.csv", ["video", "question", "start", "end", "kind"], [["a.mp4", "When?", 2, 5, "cooking"]])
    (question,) = loaded(path, ["answer=start,end", "task=kind"], None).questions
    assert (question.kind, question.gold, question.task) == ("span", [2, 5], "cooking")
    assert question.segments[0][2:4] == (None, None)


def golds(answers, suffix="csv", **saving):
    path = save(f"q.{suffix}", ["video", "question", "answer"], [["a.mp4", "?", one] for one in answers], **saving)
    return [question.gold for question in loaded(path, (), None).questions]


def test_the_decimal_sign_is_decided_once_for_a_file():
    assert golds(["2,5", "0,125", "1,250", "12,375 m"], delimiter=";") == [2.5, 0.125, 1.25, "12.375 m"]
    assert golds(["2.5", "1,250", "1.200"], delimiter=";") == golds(["2.5", "1,250", "1.200"]) == [2.5, 1250, 1.2]
    assert golds(["1,250"]) == [1250]
    rows = [["a.mp4", "?", "2.5", "0,5"], ["a.mp4", "?", "1.125", "1,250"]]
    path = save("q.csv", ["video", "question", "answer", "start"], rows, delimiter=";")
    assert [(q.gold, q.segments[0].start) for q in loaded(path, (), None).questions] == [(2.5, 0.5), (1.125, 1.25)]
    for answers, delimiter in ((["2,5", "1.200"], ";"), (["1,250"], ";"), (["2,5", "1,250"], ",")):
        with pytest.raises(ApievalError, match="could have decimals or thousands"):
            golds(answers, delimiter=delimiter)


@pytest.mark.parametrize(
    ("suffix", "cell"),
    [("xlsx", datetime.datetime(2026, 1, 2)), ("csv", "02-Jan"), ("csv", "Oct-15"), ("csv", "01. Feb")],
)
def test_a_span_or_an_option_that_became_a_date_is_refused(suffix, cell):
    with pytest.raises(ApievalError, match=r"`answer` holds the date .* typed 1-2"):
        golds(["40-50", cell], suffix)
    with pytest.raises(ApievalError, match=r"`candidates` \(column A, B, C\) holds the date"):
        loaded(save(f"q.{suffix}", HEADER, [["a.mp4", "?", cell, "40-50", None, "B", None, None]]))
    path = save(f"q.{suffix}", ["video", "question", "answer", "kind"], [["a.mp4", "?", cell, "text"]])
    assert loaded(path, (), None).questions[0].gold == str(cell).removesuffix(" 00:00:00")


def test_truth_values_in_other_languages():
    assert golds(["WAHR", "FAUX", "TRUE", "faux"]) == ["true", "false", "true", "faux"]


@pytest.mark.parametrize(
    ("row", "said"),
    [
        (["x", "y", None, "A", "25:30:00"], "how a spreadsheet saves a typed 25:30"),
        (["x", "#NAME?", None, "A", None], "holds the error #NAME"),
    ],
)
def test_other_cells_that_a_spreadsheet_changed(row, said):
    with pytest.raises(ApievalError, match=said):
        loaded(save("q.csv", HEADER, [["a.mp4", "?", *row, None]]))


@pytest.mark.parametrize(
    ("names", "rows", "expected"),
    [
        ("x,y", [["sofa", "couch"], ["red", None]], [["sofa", "couch"], "red"]),
        ("a,b", [["1-2", "5-9"]], [[[1, 2], [5, 9]]]),
        ("a,b", [[2, 3], [5, 4]], [[2, 3], [5, 4]]),
        ("answer1,answer2", [[2, 3]], [[2, 3]]),
    ],
)
def test_several_columns_of_accepted_answers(names, rows, expected):
    path = save("q.csv", ["video", "question", *names.split(",")], [["a.mp4", "?", *row] for row in rows])
    questions = loaded(path, [f"answer={names}"], None).questions
    assert [question.gold for question in questions] == expected
    assert (questions[0].kind == "span") == ("-" in str(rows[0][0]))


def test_two_columns_with_two_meanings_are_not_guessed():
    with pytest.raises(ApievalError, match="start and end of a span, or two accepted numbers"):
        loaded(save("q.csv", ["video", "question", "a", "b"], [["a.mp4", "?", 2, 3]]), ["answer=a,b"], None)
    with pytest.raises(ApievalError, match="only one can be right"):
        loaded(save("q.csv", [*PLAIN, "b"], [["a.mp4", "?", '["x", "y"]', "x", "y"]]), ["answer=answer,b"], None)


def test_ids_that_start_again_for_each_video():
    path = save("q.csv", ["video", "qid", "question", "answer"], [[video, 0, "?", "x"] for video in "ab"])
    assert loaded(path, (), None).warnings == []
    with pytest.raises(ApievalError, match='add --column "id=video,qid"'):
        loaded(path, ["id=qid"], None)
    assert [question.id for question in loaded(path, ["id=video,qid"], None).questions] == ["a_0", "b_0"]


@pytest.mark.parametrize(("last", "noted"), [("x", True), ("y", False)])
def test_a_table_whose_answer_is_always_a_says_so_with_every_score(last, noted):
    path = save("q.csv", PLAIN, [["a.mp4", "?", '["x", "y"]', answer] for answer in ["x"] * 11 + [last]])
    assert any("always says A scores 100" in note for note in loaded(path, (), None).record()["notes"]) == noted


@pytest.mark.parametrize("nested", [False, True])
def test_a_small_parquet_file_that_repeats_a_long_text_is_refused(nested):
    column = pyarrow.DictionaryArray.from_arrays(np.zeros(20_000, np.int8), ["x" * 90_000])
    column = pyarrow.ListArray.from_arrays([0, len(column)], column) if nested else column
    pyarrow.parquet.write_table(pyarrow.table({"question": column}), "q.parquet", store_schema=False)
    with pytest.raises(ApievalError, match="more than 256 MB"):
        load("q.parquet")


@pytest.mark.parametrize(("start", "seconds"), [("1,5", 1.5), ("0,125", 0.125), ("１．５", 1.5), ("1:02,5", 62.5)])
def test_times_as_people_type_them(start, seconds):
    path = save("q.csv", HEADER, [[*ROWS[0][:6], start, ""]], delimiter=";")
    assert loaded(path).questions[0].segments[0].start == seconds


@pytest.mark.parametrize(
    ("suffix", "place"), [("csv", "line 7"), ("xlsx", "sheet Questions, row 7"), ("parquet", "row 1")]
)
def test_a_bad_cell_is_named_by_file_sheet_row_and_column(cli, suffix, place):
    path = save(f"lab.{suffix}", HEADER, [ROWS[0], [*ROWS[1][:5], "B", None, None]], TITLE)
    flags = [word for column in COLUMNS for word in ("--column", column)]
    said = cli("data", "check", path, *flags, "--answers", "letter", expect=2).out
    assert f'Bad rows in {path} (1):\n    {place}: `answer` (column Gold) "B" names no option' in said


@pytest.mark.parametrize(
    ("column", "said"),
    [
        ([], "Its columns are Clip, Prompt, A, .* --column video=NAME --column question=NAME"),
        ([*COLUMNS[:3], "answer=Gld"], "no column `Gld`"),
        ([*COLUMNS[:2], COLUMNS[3]], '--column "candidates=A,B,C"'),
        (["film=Clip"], "write FIELD=COLUMN"),
        (["video=Clip", "video=Prompt"], "gives `video` twice"),
    ],
)
def test_a_wrong_mapping_says_what_to_type(column, said):
    with pytest.raises(ApievalError, match=said):
        loaded(save("lab.csv", ["", *HEADER], [[0, *ROWS[0]]], TITLE), column)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("q.xls", b"\xd0\xcf", "Save it as CSV, TSV, XLSX, parquet"),
        ("q.bin", b"\xd0\xcf", "neither JSON nor a table"),
        ("q.xlsx", b"\xd0\xcf", "as XLSX"),
        ("q.parquet", b"PAR1", "as parquet"),
        ("q.csv", b'video,question,answer\na,"b,c\n', "line 2: .* quotation marks"),
        ("q.csv", b"video,question,answer\na,b,c,d\n", "line 2: more cells than the header"),
        ("q.csv", b"video,question,answer,Answer\n", "two columns are named `Answer`"),
    ],
)
def test_an_unreadable_file_says_why(name, content, said):
    Path(name).write_bytes(content)
    with pytest.raises(ApievalError, match=f"{name}.*{said}"):
        load(name)


def test_the_sheet_with_the_columns_is_read():
    book = workbook({"Notes": [["Read me"]], "Old": [HEADER, ROWS[0]], "New": [HEADER, *ROWS]})
    book.save("lab.xlsx")
    with pytest.raises(ApievalError, match="several sheets: Old, New"):
        loaded("lab.xlsx")
    assert len(read_table(Path("lab.xlsx"), HEADER, "old")) == 1
    book["Old"].sheet_state = "hidden"
    book.save("lab.xlsx")
    assert len(loaded("lab.xlsx").questions) == 3


def test_cells_read_as_a_spreadsheet_shows_them():
    typed = [7, 0.1, datetime.time(1, 30), 0.1 + 0.2, "#REF!", "=1+1", "both"]
    book = workbook({"S": [list("abcdefg"), typed, ["below"]]})
    for cell, code in {"A2": "000", "B2": "0%", "C2": "h:mm"}.items():
        book["S"][cell].number_format = code
    book["S"].merge_cells("G2:G3")
    book.save("q.xlsx")
    (_, first), (_, second) = read_table(Path("q.xlsx"), ["a"])
    assert list(map(str, first.values())) == [
        *("007", "10%", "1:30", "0.3", "the error #REF! (cell E2)"),
        *("a formula that no spreadsheet program has worked out (cell F2)", "both"),
    ]
    assert second["g"] == "both"


def test_parquet_lists_and_narrow_floats():
    span = pyarrow.array([np.array([24.3, 30.4], np.float16)])
    video = pyarrow.array(["a.mp4"]).dictionary_encode()
    table = pyarrow.table({"video": video, "question": ["?"], "answer": span, "start": np.array([0.1], np.float32)})
    pyarrow.parquet.write_table(table, "q.parquet")
    question = loaded("q.parquet", (), None).questions[0]
    assert (question.kind, question.gold, question.segments[0].start) == ("span", [24.2, 30.3], 0.1)


def with_parts(parts):
    """A workbook in which these files of the archive are replaced."""
    workbook({"S": [["x"]]}).save("small.xlsx")
    with zipfile.ZipFile("small.xlsx") as small, zipfile.ZipFile("q.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in ({name: small.read(name) for name in small.namelist()} | parts).items():
            archive.writestr(name, content)
    return Path("q.xlsx")


def sheet(rows):
    return {"xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{rows}</sheetData></worksheet>"}


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        (lambda: sheet('<row><c r="A1"><v>1</v></c><c r="XFD400000"><v>1</v></c></row>'), "10,000,000 cells"),
        (lambda: sheet(f'<row><c><v>1</v></c></row><row r="400000">{"<c/>" * 9999}<c><v>1</v></c></row>'), "cells"),
        (
            lambda: (
                sheet("".join(f'<row><c r="A{n}" t="s"><v>0</v></c></row>' for n in range(1, 3000)))
                | {"xl/sharedStrings.xml": f"<sst><si><t>{'x' * 10**6}</t></si></sst>"}
            ),
            "256 MB",
        ),
        (lambda: {"xl/styles.xml": f"<a>{'<b/>' * 5 * 10**6}</a>"}, "over 16 MB"),
    ],
    ids=["a far cell", "a far cell without a name", "a repeated text", "styles"],
)
def test_a_small_workbook_that_would_fill_the_memory_is_refused(parts, said):
    path = with_parts(parts())
    assert path.stat().st_size < 10**5
    with pytest.raises(ApievalError, match=said):
        load(str(path))


def test_a_workbook_that_declares_gigabytes_is_refused_unread():
    content = with_parts({}).read_bytes()
    # The unpacked size is 24 bytes into an entry of the archive's directory.
    Path("q.xlsx").write_bytes(re.sub(rb"(?s)(PK\x01\x02.{20}).{4}", lambda m: m[1] + b"\0\0\0\xf0", content, count=1))
    with pytest.raises(ApievalError, match="more than 256 MB"):
        load("q.xlsx")


def test_a_workbook_whose_cells_have_no_names_is_read():
    path = with_parts(sheet('<row><c t="str"><v>id</v></c></row><row><c><v>4</v></c></row>'))
    assert read_table(path, ["id"]) == [("sheet S, row 2", {"id": 4})]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "json", "jsonl"])
@pytest.mark.parametrize(("limit", "said"), [("MOST_ROWS", "2 rows"), ("MOST_CELLS", "2 cells")])
def test_the_limits_hold_in_each_format(monkeypatch, suffix, limit, said):
    for module in (limits, tables):
        monkeypatch.setattr(module, limit, 2)
    with pytest.raises(ApievalError, match=f"more than {said}"):
        loaded(save(f"q.{suffix}", HEADER, ROWS))


def test_only_short_columns_that_group_rows_are_tags():
    rows = [["a.mp4", "?", 3, n % 2, f"url{n}", "long " * 30, "number"] for n in range(9)]
    benchmark = loaded(save("q.csv", ["video", "question", "answer", "Half", "url", "notes", "kind"], rows), (), None)
    assert benchmark.questions[1].tags == {"Half": "1"}


def test_tasks_that_differ_only_in_spelling_are_one():
    path = save("q.csv", [*PLAIN, "task"], [["a.mp4", "?", None, "x", task] for task in ("café", "Cafe\u0301 ")])
    assert loaded(path, (), None).counts == {"café": 2}
