"""Numbers, spans and text. Every reply here is synthetic."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apieval.answers.kinds.kind import Accepted
from apieval.answers.marking import KINDS, kind_for, mark, marking_for
from apieval.core.cells import RowError
from apieval.core.question import Question
from tests.answers.rows import row_of

COUNT, METRES = "How many chairs are there?", "How far apart are they (in meters)?"
AREA, SECONDS, ANY = "What is its size (in square meters)?", "How many seconds does it take?", "What does it show?"
NUMBERS = {
    COUNT: {
        "twenty-one": 21,
        "One hundred and five.": 105,
        "There are 1,234 chairs.": 1234,
        "a dozen": 12,
        "There are two chairs, and one of them is red.": 2,
        "In frame 12 I see 3 chairs.": 3,
        "At 0:05 there are 4 chairs.": 4,
        "There are 3 chairs. Two chairs are by the table and one chair is by the door.": 3,
        "There are 3 chairs. One is red and two are blue.": 3,
        "I see 4 chairs around 1 table.": 4,
        "2 by the wall and 3 by the desk, for a total of 5.": 5,
        "2 + 3 = 5": 5,
        "It is 4, not 3.": 4,
        "3. Wait, no: 4": 4,
        "<think>maybe 9</think>7": 7,
        '{"reasoning": "2 and 3", "answer": 5}': 5,
        '{"count": 5}': 5,
        "$\\boxed{6}$": 6,
        "1. A chair by the door\n2. A chair by the bed\n\nSo there are 2 chairs.": 2,
        "There are no chairs.": 0,
        "There are two chairs in the frame at 6750.": 2,
        "There are 2 chairs in frames 10, 20 and 30.": 2,
        "There are three chairs: two stools and one armchair.": 3,
        "There are 3 chairs, 2 red and 1 blue.": 3,
        "The room has 4 walls and 2 doors. I count **3** of them. The table seats 6.": 3,
        "I cannot determine it exactly, but I see 3 chairs.": 3,
        "There is one stool and one armchair.": None,
        "I see 2 stools, 1 armchair and 1 bench.": None,
        "There are 3 chairs by the wall. Two more stand by the door.": None,
        "It is hard to say, as some frames show one chair, while others show several.": None,
        "There are 4 chairs, 2 of which are red.": 4,
        "There are two stools and an armchair.": None,
        "There are 3 chairs in the kitchen and 3 chairs in the hall.": None,
        "It is difficult to count them. The first view has 2 chairs.": None,
        "**3** or 4": None,
        "3 or 4": None,
        "3-4": None,
        "The answer is 3 or 4.": None,
        "between three and five": None,
        "More than 5.": None,
        "No one can tell.": None,
        "I cannot count them in these 8 frames.": None,
        "I see 2 chairs. Later I see 5 chairs.": None,
        "I see 2 chairs by the wall, but I cannot determine the total.": None,
        "": None,
    },
    "Take away the red cubes. How many objects are left?": {
        "There are 8 objects. 3 are red. That makes 5 objects left. I hope this helps.": 5,
    },
    "How many men and women appear?": {"Three people, two men and one woman.": 3, "One man and two women.": None},
    METRES: {
        "1.4m": 1.4,
        "140 cm": 1.4,
        "About 1,5 metres": 1.5,
        "1½ m": 1.5,
        "3/4": 0.75,
        "half a meter": 0.5,
        "two and a half meters": 2.5,
        "one point five": 1.5,
        "5 feet 6 inches": 1.6764,
        "Roughly 5 feet (1.5 m).": 1.5,
        "The two chairs are 2 m apart.": 2,
        "The sofa is 2 m long. Therefore, the gap is about 3.5 m.": 3.5,
        "\\boxed{2.5 \\text{ m}}": 2.5,
        '{"answer": 120, "unit": "cm"}': 1.2,
        "1.5-2 meters": None,
        "1.5m-2m": None,
        "3 seconds": None,
        "The sofa is 2 m long and the stove 0.6 m wide.": None,
    },
    AREA: {
        "20 m²": 20,
        "100 sq ft": 9.290304,
        "4 m x 5 m = 20 m^2": 20,
        "It is 4 m by 5 m, about 20 square meters.": 20,
    },
    SECONDS: {"1 minute and 30 seconds": 90, "1:30": 90, "1m30s": 90, "2 min": 120, "500 ms": 0.5},
    ANY: {"-5": -5, "−2.5": -2.5, "1.2e3": 1200, "2.5 million": 2500000, "1 000": 1000, "45%": 45, "twice": 2},
}
SPANS = {
    "2.4-8.1": [2.4, 8.1],
    "[2,8]": [2, 8],
    "[[2.5, 8]]": [2.5, 8],
    "2.5, 8.5": [2.5, 8.5],
    "<2.5s> - <8s>": [2.5, 8],
    "between 3 and 9 seconds": [3, 9],
    "from five to twelve seconds": [5, 12],
    "1 to 2 minutes": [60, 120],
    "1:05–1:10.5": [65, 70.5],
    "from 1 min 5 s to 1 min 20 s": [65, 80],
    "Start: 4 s\nEnd: 9 s": [4, 9],
    '{"end_time": 9, "start_time": 4}': [4, 9],
    '{"start": "00:04", "end": "00:09"}': [4, 9],
    '{"answer": [4, 9]}': [4, 9],
    "It starts at 4 s and lasts 5 s.": [4, 9],
    "From the beginning of the video until 6 seconds.": [0, 6],
    "9 - 4": [4, 9],
    "The video spans 0 to 30 s. It happens from 4 to 9 s.": [4, 9],
    "In frames 3 to 7, that is 4.5 - 9 seconds.": [4.5, 9],
    "She walks in from 0 to 4 s. She opens the door from 4 to 9 s. She sits from 9 to 20 s.": [4, 9],
    "Perhaps 1-3 s.\nFinal answer: 4-9 s": [4, 9],
    "00:00:04,500 --> 00:00:09,250": [4.5, 9.25],
    "1\n00:01:04,500 --> 00:01:09,000\nShe opens the door.": [64.5, 69],
    "1:02:03.250 - 1:02:10.750": [3723.25, 3730.75],
    "[00:04,00:09]": [4, 9],
    "1m 20s - 1m 35s": [80, 95],
    "1m20s-2m": [80, 120],
    "1h2m3s to 1h2m10s": [3723, 3730],
    "1'20\" - 1'35\"": [80, 95],
    "1分20秒到1分35秒": [80, 95],
    "from 1 minute, 5 seconds to 1 minute, 20 seconds": [65, 80],
    "from 45 to 1 minute 10 seconds": [45, 70],
    "from the 4th second to the 9th second": [4, 9],
    "from minute 2 to minute 3": [120, 180],
    "4500 ms - 9000 ms": [4.5, 9],
    "During the first 6 seconds.": [0, 6],
    "<start>4</start><end>9</end>": [4, 9],
    "<time>4.0</time> to <time>9.0</time>": [4, 9],
    '{"start_ms": 4500, "end_ms": 9000}': [4.5, 9],
    '{"startTime": 4, "endTime": 9}': [4, 9],
    '{"from": "0:04", "to": "0:09"}': [4, 9],
    '{"start": 4, "duration": 5}': [4, 9],
    '{"timestamps": [[4, 9]]}': [4, 9],
    '{"answer": [2, 3], "unit": "minutes"}': [120, 180],
    '{"start_frame": 8, "end_frame": 18, "start_time": 4, "end_time": 9}': [4, 9],
    '{"start_frame": 8, "start_sec": 4, "end_frame": 18, "end_sec": 9}': [4, 9],
    'She is near it from 2 to 3 s.\n{"start": 4, "end": 9}\nSo she leaves from 9 to 12 s.': [4, 9],
    "Start (min): 2\nEnd (min): 3": [120, 180],
    "Start: 4 s (frame 8)\nEnd: 9 s (frame 18)": [4, 9],
    "From frame 8 (4.0s) to frame 18 (9.0s).": [4, 9],
    "From the frame at 4 s to the frame at 9 s.": [4, 9],
    "Time frame: 4 - 9": [4, 9],
    "Based on the frames: 4 - 9": [4, 9],
    "The start time is about 0:04-0:06 and the end time is about 0:08-0:09.": [4, 9],
    "The start time is between 4 and 5 seconds. The end time is 9 seconds.": [4, 9],
    "It starts around 0:04-0:05 and ends around 0:08-0:09.": [4, 9],
    "It starts around 0:04-0:05 and ends at 0:09.": [4, 9],
    "It starts at 00:00:04 (4 seconds) and ends at 00:00:09 (9 seconds).": [4, 9],
    "1:04 (64 s) - 1:09 (69 s)": [64, 69],
    "The start and end times are 0:04 and 0:09, respectively.": [4, 9],
    'The start time of "two men end a 3 hour fight. One starts to cry" is 4 s, and the end time is 9 s.': [4, 9],
    "The start time is 4 s, as at 3 s it is shut. The end time, when 2 men start to leave, is 9 s.": [4, 9],
    "It ends at 9 s, having started at 4 s.": [4, 9],
    "It happens from 4 to 9 s, and the video ends at 30 s.": [4, 9],
    "The video starts at 0:00 and ends at 0:30. It happens at 0:04-0:09.": [4, 9],
    '{"start_frame": 3, "end_frame": 6}': None,
    '{"startFrame": 3, "endFrame": 6}': None,
    '{"frame_start": 3, "frame_end": 6}': None,
    '{"frames": [3, 6]}': None,
    '{"frame_ranges": [[3, 6]]}': None,
    '{"start_idx": 3, "end_idx": 6}': None,
    '{"answer": [3, 6], "unit": "frames"}': None,
    "Start frame: 3\nEnd frame: 6": None,
    "Frame indices: 3-6": None,
    "between frames 3 and 6": None,
    "from the 3rd to the 6th frame": None,
    "3-6 (frames)": None,
    "from 10% to 30%": None,
    "It lasts 3-5 seconds.": None,
    "At 1 s she starts, at 4 s she stops, and at 9 s she sits.": None,
    "- 0-4 s: the person is at the door, which is open\n\nThe span is **4 - 9**.": [4, 9],
    "The person starts opening the door at 2 s and stops at 10 s. More exactly:\n\n4 - 9": [4, 9],
    "It starts at 4 seconds and ends 5 seconds later.": [4, 9],
    "start_time: 4 end_time: 9": [4, 9],
    "The start time is at the beginning of the video, at 0:04, and the end time is 0:09.": [4, 9],
    "It starts at 12 s and ends after 6 seconds.": None,
    '{"start": 4, "end": null, "total_duration": 30}': None,
    "Start: 12:00 PM\nEnd: 12:05 PM": None,
    "At 4 seconds.": None,
    "I see 2 people and 3 doors.": None,
    "frames 3 to 7": None,
    "It does not happen between 0 and 30 seconds.": None,
}


@pytest.mark.parametrize("question", NUMBERS)
def test_numbers_are_read_in_the_questions_unit(question):
    read = {reply: mark(row_of("number", 1, reply, question)).prediction for reply in NUMBERS[question]}
    assert {reply: value for reply, value in read.items() if value != NUMBERS[question][reply]} == {}


@pytest.mark.xfail(strict=True, reason="a lone count of something else is taken for the answer")
def test_a_count_of_another_thing_is_no_answer():
    assert mark(row_of("number", 2, "I see 2 tables.", COUNT)).prediction is None


def test_spans_are_read():
    read = {reply: mark(row_of("span", [1, 2], reply, "person opens a door")).prediction for reply in SPANS}
    assert {reply: span for reply, span in read.items() if span != SPANS[reply]} == {}


@pytest.mark.parametrize(
    ("gold", "reply", "marking", "value"),
    [
        (3, "3.0", {}, 1),
        (3, "3.01", {}, 0),
        (1, "1.1", {"tolerance": 0.1}, 1),
        (1, "1.11", {"tolerance": 0.1}, 0),
        (-200, "-180", {"tolerance": "10%"}, 1),
        (-200, "-179", {"tolerance": "10%"}, 0),
        (10, "12", {"mra": True}, 0.7),
        (0, "0", {"mra": True}, 1),
        (0, "1", {"mra": True}, 0),
        ("2.5 m", "250 cm", {}, 1),
        ("2.5 m", "250", {"unit": "cm"}, 1),
        (250, "2.5 m", {"unit": "centimetres"}, 1),
    ],
)
def test_numbers_are_marked(gold, reply, marking, value):
    marked = mark(row_of("number", gold, reply, **marking))
    assert (marked.value, marked.correct) == (value, value == 1)


def test_a_span_is_correct_from_half_overlap():
    half, less = (mark(row_of("span", [0, 10], reply)) for reply in ("0-5", "0-4"))
    assert (half.correct, half.value, less.correct) == (True, 0.5, False)
    assert less.extras == {"r@0.3": 1, "r@0.5": 0, "r@0.7": 0, "iou": 0.4}
    assert not any(map(str.isdigit, KINDS["span"].prompt))


@pytest.mark.parametrize(
    ("question", "gold", "right", "wrong"),
    [
        (
            "What colour is the kite?",
            "red",
            ["Red.", "The kite is red.", "Answer: **red**"],
            ["not red", "red or blue"],
        ),
        ("Is it red or blue?", "red", ["It is red."], ["red or blue", "It is blue."]),
        ("What is it?", ["sofa", "couch"], ["A couch", '{"answer": "sofa"}'], ["sofa bed", "..."]),
        ("What is it?", "man's head", ["The mans head"], ["head"]),
        (
            "Is the man running?",
            "no",
            ["No, he walks.", "He walks, so the answer is no.", "The man isn't running.", "False", "NO"],
            ["Yes", "Yes and no.", "No idea.", "Nobody knows.", "The man is running.", "It is not possible to tell."],
        ),
    ],
)
def test_text_is_matched(question, gold, right, wrong):
    assert [reply for reply in right + wrong if mark(row_of("text", gold, reply, question)).correct] == right


@pytest.mark.parametrize(
    ("cells", "kind", "gold"),
    [
        ([3, 3.0, "3", " 3.0 ", "three", "3 times"], "number", 3),
        ([2.5, "2.5", "2,5"], "number", 2.5),
        ([1e-5, "0.00001", "1E-05"], "number", 1e-5),
        ([-1200, "-1,200"], "number", -1200),
        (["2.5m", "2.5 Metres"], "number", "2.5 m"),
        ([[2, 8.0], "[2, 8]", "[2,8]", "2-8", "0:02 - 0:08", "2 s to 8 s", ["0:02", "0:08"], "(2, 8)"], "span", [2, 8]),
        ([["sofa", "couch"], '["sofa", "couch"]', "['sofa', 'couch']", "sofa | couch"], "text", ["sofa", "couch"]),
        ([[[82, 150]], "[[82, 150]]", ["82-150"], Accepted(["82-150", [82, 150]])], "span", [82, 150]),
        (
            [[[1, 2], [5, 9]], "[(1, 2), (5, 9)]", ["1-2", "5-9"], "1-2 | 5-9", "1-2; 0:05-0:09", "1-2, 5-9"],
            "span",
            [[1, 2], [5, 9]],
        ),
        ([Accepted(["1-2", "[5, 9]"]), [{"start": 1, "end": 2}, {"start": 5, "end": 9}]], "span", [[1, 2], [5, 9]]),
        ([Accepted([2, "3"]), Accepted([2, 3, "two"])], "number", [2, 3]),
        ([Accepted(["sofa", "couch | sofa"])], "text", ["sofa", "couch"]),
        ([["2", "two"]], "text", ["2", "two"]),
        ([True, "TRUE", "true"], "text", "true"),
        (["2024-01-05"], "text", "2024-01-05"),
        (["3 dogs"], "text", "3 dogs"),
        ([None, "B", [], {"a": 1}], None, None),
    ],
)
def test_a_cell_gives_one_kind_and_gold_whether_typed_or_text(cells, kind, gold):
    for cell in cells:
        assert next((name for name, one in KINDS.items() if one.fits(cell, [])), None) == kind, cell
        assert not kind or json.dumps(KINDS[kind].gold(cell, [])) == json.dumps(KINDS[kind].gold(cells[0], []))
        assert not kind or KINDS[kind].gold(cell, []) == gold


@pytest.mark.parametrize(
    ("cell", "question", "cause"),
    [
        ([10, 20, 110, 100], "What is it?", "a box"),
        ("(10, 20, 110.5, 100)", "What is it?", "a box"),
        ([[10, 20, 110, 100]], "What is it?", "a box"),
        ([120, 340], "Where is the ball?", "a point"),
        ("(120, 340)", "Give the ball's (x, y).", "a point"),
    ],
)
def test_an_answer_that_only_looks_like_a_span_or_a_list_is_refused(cell, question, cause):
    with pytest.raises(RowError, match=cause):
        kind_for(cell, [], question)
    assert kind_for([120, 340], [], "When does she point to the door?") == "span"


def test_any_accepted_answer_is_right():
    spans = [mark(row_of("span", [[0, 4], [10, 20]], reply)).value for reply in ("0-4", "10-15", "5-9")]
    numbers = [mark(row_of("number", ["2 m", "3 m"], reply)).value for reply in ("2", "300 cm", "4")]
    assert (spans, numbers) == ([1, 0.5, 0], [1, 1, 0])


@pytest.mark.parametrize("tenths", [3, 5, 7])
@given(st.integers(0, 3000), st.integers(1, 300))
def test_an_overlap_exactly_at_a_threshold_meets_it(tenths, start, step):
    gold, reply = [start / 10, (start + 10 * step) / 10], f"{start / 10} - {(start + tenths * step) / 10}"
    assert mark(row_of("span", gold, reply)).extras[f"r@0.{tenths}"] == 1


@pytest.mark.parametrize(
    ("options", "rotated"),
    [
        ("a cup|a pen|a hat", "a pen|a hat|a cup"),
        ("a cup|a pen|a hat|None of the above", "a pen|a hat|a cup|None of the above"),
        ("a cup|a pen|Both A and B|None of the above", "a cup|a pen|Both A and B|None of the above"),
        ("a cup|a pen|a hat|a key|(A) or (C)", "a cup|a key|a hat|a pen|(A) or (C)"),
        ("a cup|a pen|All of the above|a hat", "a pen|a cup|All of the above|a hat"),
        ("X and Y|above the door|A man and a dog", "above the door|A man and a dog|X and Y"),
    ],
)
def test_rotation_keeps_the_meaning_of_options_that_name_others(options, rotated):
    question = Question("", "", "choice", "", options.split("|"), "B", (), "")
    moved = KINDS["choice"].rotated(question, 1)
    assert (moved.options, moved.options["ABCDE".index(moved.gold)]) == (rotated.split("|"), question.options[1])


@pytest.mark.parametrize(("kind", "cell"), [("span", "8-2"), ("span", "soon"), ("number", "many")])
def test_a_bad_cell_is_refused(kind, cell):
    with pytest.raises(RowError, match="`answer`"):
        KINDS[kind].gold(cell, [])


@pytest.mark.parametrize(
    ("kind", "marking"),
    [
        ("number", {"tolerence": 1}),
        ("number", {"tolerance": -1}),
        ("number", {"tolerance": True}),
        ("number", {"tolerance": 1, "mra": True}),
        ("number", {"unit": "parsec"}),
        ("span", {"strict": "mvbench"}),
        ("choice", {"twins": "no"}),
        ("choice", {"labels": ["Option 1", "Caption 1"]}),
        ("caption", {}),
    ],
)
def test_bad_marking_is_refused(kind, marking):
    with pytest.raises(RowError, match="marking"):
        marking_for(kind, marking)


def test_a_shared_marking_table_gives_each_kind_its_own_options():
    table = {"mra": True, "twins": False, "strict": "vsibench"}
    assert marking_for("choice", table) == {"twins": False, "strict": "vsibench"}


@pytest.mark.parametrize(("marking", "right", "chance"), [({}, "AC", 0.5), ({"twins": False}, "C", 0.25)])
def test_twins(marking, right, chance):
    options = ["up", "down", "up", "left"]
    for form in ("{}", "**{}**. up", "The answer is ({}) up."):
        rows = {letter: row_of("choice", "C", form.format(letter), options=options, **marking) for letter in "AC"}
        assert "".join(letter for letter, row in rows.items() if mark(row).correct) == right
    assert KINDS["choice"].chance(rows["A"]) == chance


@pytest.mark.parametrize("labels", [["Option 1", "Option 2"], ["Sentence A", "Sentence B"]])
def test_a_choice_can_have_its_own_labels(labels):
    options, (first, second) = ["1 dog runs.", "2 dogs sit."], labels
    short = second[-1]
    replies = [
        second,
        short,
        f"({short})",
        f"{second}: 2 dogs sit.",
        f"I think {second.lower()} fits best.",
        options[1],
    ]
    replies += [f"The answer is {short}.", f"{first} is wrong. {second} is correct.", f'{{"answer": "{short}"}}']
    read = {reply: mark(row_of("choice", "B", reply, options=options, labels=labels)).prediction for reply in replies}
    assert read == dict.fromkeys(replies, "B")
    assert mark(row_of("choice", "B", f"{first} or {second}", options=options, labels=labels)).prediction is None


def test_one_candidate_is_a_question():
    row, kind = row_of("choice", "A", "(A) Nothing", options=["Nothing"]), KINDS["choice"]
    question = Question("", "", "choice", "", ["Nothing"], "A", (), "")
    assert (mark(row).correct, kind.chance(row), kind.rotated(question, 1)) == (True, 1, question)
    assert not mark(row | {"reply": "B"}).correct


PIECES = [
    *'0123456789.,:-/ \n[]{}"%½٣ſ',
    "one ",
    "half ",
    " m",
    " to ",
    "e9",
    "Answer: ",
    "start ",
    "end ",
    "yes",
    "no",
]


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from(PIECES), max_size=14).map("".join), st.sampled_from(["answered", "truncated", "failed"])
)
def test_any_text_is_marked_as_json_with_every_extra(text, status):
    for kind, gold, strict in (
        ("number", 2, "vsibench"),
        ("span", [1, 2], "charades_sta"),
        ("text", "no", "tempcompass"),
    ):
        extras = mark(row_of(kind, gold, "")).extras.keys()
        for parser in ("standard", "strict"):
            marked = mark(row_of(kind, gold, text, status=status, strict=strict), parser)
            json.dumps(marked.prediction, allow_nan=False)
            assert marked.extras.keys() == extras
            assert 0 <= marked.value <= (status == "answered")
        if kind != "span" and KINDS[kind].fits(text, []):
            json.dumps(KINDS[kind].meaning(own := KINDS[kind].gold(text, []), row_of(kind, own, "")), allow_nan=False)


@given(st.integers(0, 10**9), st.integers(1, 10**5))
def test_written_numbers_and_spans_read_back(number, length):
    assert mark(row_of("number", number, f"I count {number:,} in all.")).correct
    span = [number % 10**5 / 10, (number % 10**5 + length) / 10]
    assert mark(row_of("span", span, "From {} to {} seconds.".format(*span))).value == 1
