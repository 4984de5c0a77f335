"""The list readers. Every reply in the tables is synthetic: written and labelled by a model for these tests."""

import ast
import json
import re
from pathlib import Path
from string import ascii_uppercase as LETTERS
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apieval.answers.marking import KINDS
from apieval.answers.reading import lists
from apieval.answers.reading.lists import Wanted, read_list
from tests.answers.rows import row_of

CLASSES = [
    "rowing (indoors)", "ironing", "ironing curtains", "lift and press", "kicking or heading ball", "tying a bow",
    "brushing horse's mane", "stop, drop and roll", "juggling", "waving (not at a train)", "skating", "baking",
]  # fmt: skip
LISTED = "\n".join(f"{letter}. {name}" for letter, name in zip(LETTERS, CLASSES, strict=False))
FOUR = Wanted(4, options=CLASSES)
TWO = Wanted(2, options=CLASSES)
ONE = Wanted(1, options=CLASSES)
PLACES = Wanted(2, asked=["juggling", "tying a bow"])
PLACE = Wanted(1, asked=["juggling"])
ODD = Wanted(1)

# What is wanted, the list given, and replies that give it.
TABLES: list[tuple[Wanted, str | list[int] | None, list[str]]] = [
    (FOUR, "CAKD", [
        "['C', 'A', 'K', 'D']", '["C","A","K","D"]', "[C, A, K, D]", "[‘C’, ‘A’, ‘K’, ‘D’]", "[“C”, “A”, “K”, “D”]",
        "[c, a, k, d]", "C, A, K, D", "C,A,K,D.", "C A K D", "CAKD", "[CAKD]", "[C A K D]", "(C, A, K, D)",
        "C\nA\nK\nD", "C -> A -> K -> D", "C → A → K → D", "C > A > K > D", "C-A-K-D", "C; A; K; D", "C, A, K and D",
        "C, A, K, and D", "C, then A, then K, then D", "**[C, A, K, D]**", "[**C**, **A**, **K**, **D**]",
        "［C，A，K，D］", "顺序是C、A、K、D。", "(C), (A), (K), (D)", "[C], [A], [K], [D]", "[[C, A, K, D]]",
        "[C, A, K, D,]", "[C, A, K, D", "c, a, k, d", '{"answer": ["C", "A", "K", "D"]}',
        '```json\n[\n  "C",\n  "A",\n  "K",\n  "D"\n]\n```', '{"answer": "C, A, K, D"}',
        '{"answer": ["C", "A", "K", "D"], "rejected": ["B", "E", "F", "G"]}', "\\boxed{C, A, K, D}",
        "$\\boxed{[\\text{C}, \\text{A}, \\text{K}, \\text{D}]}$", "$C \\rightarrow A \\rightarrow K \\rightarrow D$",
        "<answer>C, A, K, D</answer>", "<think>[A, B, C, D]?</think>[C, A, K, D]", "The order is C, A, K, D.",
        "1. C\n2. A\n3. K\n4. D", "1) C 2) A 3) K 4) D", "- C\n- A\n- K\n- D",
        "Clip 1: C\nClip 2: A\nClip 3: K\nClip 4: D", "First: C\nSecond: A\nThird: K\nFourth: D",
        "First C, then A, followed by K, and finally D.",
        "1. C. ironing curtains\n2. A. rowing (indoors)\n3. K. skating\n4. D. lift and press",
        "1. **Ironing curtains** (C)\n2. **Rowing** (A)\n3. **Skating** (K)\n4. **Weights** (D)",
        "1. A woman presses cloth (C)\n2. A man rows (A)\n3. A girl glides (K)\n4. A man lifts (D)",
        "1. ironing curtains\n2. rowing (indoors)\n3. skating\n4. lift and press",
        "ironing curtains, rowing (indoors), skating, lift and press",
        "[Ironing Curtains, rowing, skating, lift and press]",
        "['ironing curtains', 'rowing (indoors)', 'skating', 'lift and press']",
        "['C. ironing curtains', 'A. rowing (indoors)', 'K. skating', 'D. lift and press']",
        "C (ironing curtains) -> A (rowing (indoors)) -> K (skating) -> D (lift and press)",
        "The video shows ironing curtains, then rowing (indoors), then skating, and finally lift and press.",
        "Draft: [A, C, K, D]\nFinal answer: [C, A, K, D]", "['A', 'C', 'K', 'D']\nWait, no.\n['C', 'A', 'K', 'D']",
        "Maybe [A, C, K, D]. Looking again, the order is C, A, K, D.", "[C, A, K, D]\n\nI left out [B, E].",
        "Answer: [C, A, K, D]\n\nMy first draft was [A, C, K, D].", "[C, A, K, D], not [A, C, K, D]",
        "[C, A, K, D]\n\nClip 1 could be B or C, and clip 3 [00:20] is dark.",
        "In the format [A, B, C, D]: [C, A, K, D]", "1. B or C, hard to say\n2. A\n3. K\n4. D\n\n[C, A, K, D]",
        "[A, C, K, D]\n\nFinal answer:\n1. C\n2. A\n3. K\n4. D", "The answer is C, A, K, D. I am fairly sure.",
        "C, A, K, D\nA woman appears first.",
        "Here is what I see:\n\n1. **Clip 1** (0:00-0:10): C\n2. **Clip 2**: A\n3. **Clip 3**: K\n4. **Clip 4**: D",
        "| Clip | Letter |\n|---|---|\n| 1 | C |\n| 2 | A |\n| 3 | K |\n| 4 | D |",
    ]),
    (FOUR, "EGHJ", [
        "kicking or heading ball, brushing horse's mane, stop, drop and roll, waving (not at a train)",
        "[kicking or heading ball, brushing horse’s mane, stop, drop and roll, waving (not at a train)]",
        "1. kicking_or_heading_ball\n2. brushing horse's mane\n3. stop, drop and roll\n4. waving (not at a train)",
    ]),
    # The wrong length, repeats and unknown letters are kept for partial credit.
    (FOUR, "CA", ["[C, A]", "C, A", "Draft: [C, A, K, D]\nFinal answer: [C, A]", "1. C\n2. A"]),
    (FOUR, "CCAKD", ["[C, C, A, K, D]", "C -> C -> A -> K -> D"]),
    (FOUR, "CAZD", ["[C, A, Z, D]"]),
    (FOUR, None, [
        "", "[]", "I cannot see a video.", "A man is in a room.", "[1, 2, 3, 4]", "<think>[C, A, K, D] or", "SORRY",
        "N/A", "[C, A, K, D] or [A, C, K, D]", "[C or B, A, K, D]", "I see skating but cannot order the rest.",
        '{"answer": null}', LISTED, "It is not [C, A, K, D].",
        "Skating comes after baking, and juggling before ironing.",
    ]),
    (TWO, "KI", [
        "K and I", "K, I", "Between baking (L) and ironing (B) come skating (K) and juggling (I).",
        "The whole order is [L, K, I, B], so the answer is [K, I].", "[K, I]\n\nThe whole order is [L, K, I, B].",
        'After "baking" and before "ironing": skating, juggling', "1. L\n2. K\n3. I\n4. B\n\nAnswer: K, I",
    ]),
    (ONE, "K", [
        "K", "k", "[K]", "K.", "(K)", "skating", "K. skating", "The answer is K.", '{"answer": "K"}',
        '{"answer": ["K"]}', "I think it is K.", "The action between baking and ironing is skating.",
        "Order: L, K, B\n\nK",
    ]),
    (ONE, None, ["I do not know.", "A person moves.", "K or L", "Answer: A person moves.", "It is not K."]),
    (PLACES, [3, 1], [
        "[3, 1]", "[3,1]", "3, 1", "3 1", "3 and 1", "['3', '1']", "(3, 1)", "3\n1", '{"answer": ["3", "1"]}',
        "[3], [1]", '{"answer": [3, 1]}', "Clip 3, clip 1", "[Clip 3, Clip 1]", "third, first", "Clips 3 and 1.",
        "1. 3\n2. 1", "juggling: 3\ntying a bow: 1", "tying a bow: 1\njuggling: 3", '{"tying a bow": 1, "juggling": 3}',
        "1. Juggling: clip 3\n2. Tying a bow: clip 1", "Tying a bow is in clip 1 and juggling is in clip 3.",
        "Of the 4 clips, juggling is the third and tying a bow is the first.",
        "[1, 3]\nSorry, in the order asked: [3, 1]",
        "Clip 1: tying a bow\nClip 2: skating\nClip 3: juggling\nClip 4: baking", "Answer: 3, 1",
        "1. tying a bow\n2. skating\n3. juggling\n4. baking", "Clip 1 shows tying a bow, and clip 3 shows juggling.",
        "Clip 1 is a bow, clip 2 ice, clip 3 balls.\n\n[3, 1]", "[3, 1]\n\nFrames [17, 24] show the balls.",
        "Juggling appears in clip 3 (frames 17-24). Tying a bow appears in clip 1 (frames 1-8).",
    ]),
    (PLACES, [3], ["[3]", "3"]),
    (PLACES, [3, 1, 2], ["[3, 1, 2]"]),
    (PLACES, None, ["There are 4 clips.", "[3 or 4, 1]", "[A, B]", "I see 32 frames of 4 clips.", "[3, 1] or [1, 3]"]),
    (PLACE, [2], ["[2]", "2", "Juggling appears in clip 2.", "Clip 1: baking\nClip 2: juggling\nClip 3: skating"]),
    (ODD, [3], [
        "3", "3.", " 3\n", "[3]", "**3**", "(3)", "#3", "３", "three", "Third", "3rd", "Clip 3", "The third clip.",
        "第3个", '{"answer": "3"}', '{"answer": ["3"]}', '{"answer": 3}', "\\boxed{3}", "<answer>3</answer>",
        "Answer: 3", "答案：3", "Of the 4 clips, it is clip 3",
        "Clip 1 shows a sport, as does clip 2. The answer is 3.", "Position: 3",
        "Clips 1, 2 and 4 are sports. Clip 3 is the exception.", "Clip 1 is a sport, so the odd one out is clip 3.",
        "1. rowing\n2. skating\n3. baking\n4. running\n\n3",
        "1. rowing\n2. skating\n3. baking\n4. running\n\n**Clip 3**", "3\n\nClips 1, 2 and 4 are sports.",
        "Clip 3. The other 3 clips are sports.", "3 (baking)", "3 - baking",
        "Clip 1 and clip 2 set the pattern, and clip 3 breaks it.", "The pattern is interrupted by the 3rd clip.",
        "The answer is 2. Wait, that is a sport too. The answer is 3.", "The exception is clip 3, not clip 2.",
        "The pattern is [1, 2, 1, 2]. Answer: 3", "The exception is the third one.", "The answer is 3 out of 4.",
        "Clip 3 (baking) does not belong with clips 1, 2 and 4.", "<think>1? 2?</think>3",
        "The answer is clip number 3.",
        "Clip 1: rowing\nClip 2: skating\nClip 3: baking\nClip 4: running\n\nThe clip that differs is clip 3.",
        "Clip 2 is not the exception. Clip 3 is the exception.", "Answer: 3\n\nThe pattern resumes at clip 4.",
    ]),
    (ODD, [10], ["10", "The tenth clip", "[10]"]),
    (ODD, None, [
        "", "2 or 3", "Clip 2 or clip 3", "The answer is 2 or 3.", "There are 4 clips.", "No one clip stands out.",
        "2.5", "1. rowing\n2. skating\n3. baking", "Clip 1 shows rowing. Clip 2 shows",
        "First, let me look at the clips.", "It is not clip 2.", "Clip 1 shows rowing, and then the",
        "I need one more look.", "Wait a second.", "0:30", "If clip 2 is the exception, then the rest are",
    ]),
    # Longer replies, as chat models write them.
    (FOUR, "CAKD", [
        "Based on the frames:\n\n1. **Clip 1 (frames 1-8):** A person irons curtains → **C**\n2. **Clip 2 "
        "(frames 9-16):** A man on a machine → **A**\n3. **Clip 3:** skating → **K**\n4. **Clip 4:** "
        "barbell → **D**",
        "### Clip 1\nA person is ironing curtains (C).\n\n### Clip 2\nSomeone is rowing (A).\n\n### Clip "
        "3\nSkating (K).\n\n### Clip 4\nLift and press (D).",
        "The actions in order are: C, A, K, D.", "Sequence: C → A → K → D",
        "The actions are [C, A, K, D] in that order.", "['C','A','K','D'].", "`['C', 'A', 'K', 'D']`",
        "answer = ['C', 'A', 'K', 'D']", "[C,A,K,D]</s>", "[ C , A , K , D ]", "[C; A; K; D]", "{C, A, K, D}",
        "<C, A, K, D>", "C | A | K | D", "C. A. K. D.",
        "[C: ironing curtains, A: rowing (indoors), K: skating, D: lift and press]", "[(C), (A), (K), (D)]",
        "['c', 'a', 'k', 'd']", "Answer: c, a, k, d", "Answer: CAKD",
        "C. ironing curtains\nA. rowing (indoors)\nK. skating\nD. lift and press",
        "- C: someone presses cloth\n- A: a machine\n- K: ice\n- D: a barbell",
        "The first clip shows ironing curtains (C). The second shows rowing (A). The third shows skating "
        "(K). The last shows lift and press (D).",
        "I see the following: [C, A, K, D]. Let me know if you need more.",
        "I'm not sure, but my best guess is [C, A, K, D].", "I cannot be certain: [C, A, K, D]",
        "The video starts with C, followed by A, then K, and ends with D.", "I would go with [C, A, K, D].",
        "So we end up with [C, A, K, D].",
        json.dumps([{"clip": clip, "letter": letter} for clip, letter in enumerate("CAKD", 1)]),
        '{"sequence": ["C","A","K","D"]}', "[C, A, K, D]\n\n1. C: ironing\n2. A: rowing\n3. K: skating\n4. D: lifting",
        "[C, A, K, D]\nAn alternative would be [B, A, K, D].", "1: C, 2: A, 3: K, 4: D",
        "Clip 1 - C, Clip 2 - A, Clip 3 - K, Clip 4 - D", "The answer is C, A, K, D because the iron comes first.",
        "C, A, K, D - in that order.",
    ]),
    (FOUR, None, [
        "[C, dancing, K, D]", "Answer: C, dancing, K, D",
        "I'm sorry, I can't identify the actions. Reply e.g. [A, B, C, D].", "1. C\n2. unknown\n3. K\n4. D",
        "The options are A, B, C, D, and so on, but I see no video.", "[C, ?, K, D]",
    ]),
    (TWO, "KI", [
        "After baking (L), the person is skating (K), then juggling (I), before ironing (B).",
        "1. baking\n2. skating\n3. juggling\n4. ironing\n\nBetween them: [K, I]", "Clip 2: K\nClip 3: I",
        "The actions between them are K and I.", "The order is L, K, I, B. The actions in between are K and I.",
    ]),
    (ONE, "K", [
        'The action that comes after "baking" and before "ironing" is K (skating).', "**K**: skating",
        "['K']\n\nBaking (L) is first and ironing (B) is third.", "Answer: K. skating",
    ]),
    (PLACES, [3, 1], [
        '"juggling" appears in clip 3 and "tying a bow" in clip 1.',
        "Juggling and tying a bow appear in clips 3 and 1, respectively.", "- juggling → 3\n- tying a bow → 1",
        "[juggling: 3, tying a bow: 1]", "The positions are 3 and 1.", "3rd, 1st", "3; 1", "3,1", "[3 1]",
        "Juggling: [3]\nTying a bow: [1]", "Tying a bow: [1]\nJuggling: [3]",
        "The answer is [3, 1] (juggling in 3, the bow in 1).", "Answer: tying a bow is 1, juggling is 3",
        "The video starts with tying a bow (clip 1), then skating (clip 2), juggling (clip 3) and baking "
        "(clip 4).\n[3, 1]",
        "The video shows tying a bow (clip 1), then skating (clip 2), juggling (clip 3) and baking (clip 4).",
    ]),
    (PLACES, None, [
        "Juggling is in clip 3, but I cannot find the bow in clips 1 or 2.",
        "Clips 1 and 3 contain those actions, but I cannot tell which is which.",
    ]),
    (PLACE, [2], [
        'The action "juggling" is in the second clip.', "It appears in clip 2 of 4.", "Clip 2",
        "Juggling appears in clip 2, after skating in clip 1.",
    ]),
    (ODD, [3], [
        "The odd one out is clip 3.", "Clip 3 is the odd one out, since clips 1, 2 and 4 are sports.",
        "**Clip 3** (baking) is the exception; the rest are sports.", "The third clip, baking, is not a sport.",
        "The pattern is A, B, A, B. It is broken at position 3.", "The sequence is A B X A B A B, so the answer is 3.",
        "Clip 1: rowing (sport)\nClip 2: skating (sport)\nClip 3: baking (cooking) ← exception\nClip 4: "
        "running (sport)",
        "All clips except clip 3 are sports.", "Answer: clip 3 (frames 17–24)", "Answer: 3, because it shows baking.",
        "The answer is the third clip.", "I think it's 3.",
        "3\n\nExplanation:\n1. rowing\n2. skating\n3. baking\n4. running",
        "The 3rd clip interrupts the pattern set by the first two.", "The interruption comes with clip 3.",
        "Three clips show sports, and one (clip 3) shows baking.", "3. baking", "Answer:\n3. baking",
        "The exception is 3.", "Clip 3 differs from clip 1 and clip 2.",
        "Clip 1 shows rowing. Clip 2 shows skating. Clip 3 shows baking. Clip 4 shows running. So clip 3 is different.",
        "The pattern is ABAB. Clip 3 should have been rowing but is baking.\n\n3",
        "Clip 1 is rowing, clip 2 is skating, and clip 3 interrupts them; it is back to normal in clip 4.",
    ]),
    (ODD, None, [
        "All 4 clips are sports.", "Either clip 2 or clip 3 is the exception.", "Clips 2 and 3 are both different.",
        "I can only see 1 image.", "I cannot tell. Clip 1 is too dark.", "Error 429", "Clip 1: rowing",
    ]),
    (FOUR, "CAKD", [
        "Here's the order:\n\n**[C, A, K, D]**\n\n- **C** – ironing curtains\n- **A** – rowing\n- **K** – "
        "skating\n- **D** – lift and press",
        "Frames 1–8: ironing curtains (C)\nFrames 9–16: rowing (A)\nFrames 17–24: skating (K)\nFrames "
        "25–32: lift and press (D)",
        "0:00 C\n0:10 A\n0:20 K\n0:30 D", "The letters are C, A, K, D", "Final: C,A,K,D", "[C,A,K,D] is my answer.",
        "```python\n['C', 'A', 'K', 'D']\n```", "The clips show C, A, K and D, in that order.",
        "Answer:\n[\nC,\nA,\nK,\nD\n]", "Answer:\n\n- C\n\n- A\n\n- K\n\n- D",
        "[C, A, K, D]\n\nNote: the first could also be B (ironing).", "1st: C, 2nd: A, 3rd: K, 4th: D",
        "(C) ironing curtains, (A) rowing (indoors), (K) skating, (D) lift and press", "['(C)', '(A)', '(K)', '(D)']",
    ]),
    (TWO, "KI", [
        "['K', 'I']\nThese come after L and before B.", "Sequence: L → K → I → B\nAnswer: [K, I]",
        "skating and juggling", "Full order: [L, K, I, B]\nIn between: K, I",
    ]),
    (PLACES, [3, 1], [
        "**[3, 1]**\n\n- juggling: clip 3\n- tying a bow: clip 1",
        "Juggling is the 3rd action; tying a bow is the 1st.", "positions = [3, 1]", "The answer is 3 and 1.",
        "Answer:\nClip 1: tying a bow\nClip 3: juggling", "Answer: Clip 1 is tying a bow, and clip 3 is juggling.",
    ]),
    (ODD, [3], [
        "The answer is:\nClip 1: rowing\nClip 2: skating\nClip 3 is the odd one.",
        "Answer: Clip 3 is the exception, as clips 1 and 2 are sports.",
        "The clips are:\n1. rowing\n2. skating\n3. baking\n4. running\nThe exception is **3**.", "Position 3",
        "It's the third.", "No. 3", "The pattern alternates rowing and skating. Baking breaks it at clip 3.\n\n**3**",
        "The outlier is at position 3 (0:20-0:30).", "Clip #3", "The pattern of 2 actions is broken by clip 3.",
        "Clip 3 breaks the 1-2-1-2 pattern.",
    ]),
    (ODD, None, [
        "None of the 4 clips differs.", "Clip 1 and clip 2 are alike.",
    ]),
]  # fmt: skip
CASES = [(reply, wanted, items and [*items]) for wanted, items, replies in TABLES for reply in replies]


@pytest.mark.parametrize(("reply", "wanted", "items"), CASES)
def test_synthetic_replies(reply: str, wanted: Wanted, items: list[str] | list[int] | None) -> None:
    assert read_list(reply, wanted).prediction == items


@pytest.mark.parametrize(
    ("reply", "wanted", "rule"),
    [
        ('{"answer": ["K", "I"]}', TWO, "json"),
        ("<answer>K, I</answer>", TWO, "tagged"),
        ("\\boxed{K, I}", TWO, "boxed"),
        ("The answer is K then I.", TWO, "stated"),
        ("Maybe [I, K]. Looking again: [K, I]", TWO, "set-apart"),
        ("tying a bow: 1, juggling: 3", PLACES, "by-action"),
        ("K\nI", TWO, "lines"),
        ("1. A girl is skating\n2. A man is juggling", TWO, "numbered"),
        ("Clip 1 is a sport, so the odd one is clip 3.", ODD, "verdict"),
        ("I see skating and then juggling.", TWO, "prose"),
        ("I only see [K] here.", TWO, "other-length"),
    ],
)
def test_each_rule_gives_its_name(reply: str, wanted: Wanted, rule: str) -> None:
    reading = read_list(reply, wanted)
    assert reading.prediction and reading.rule == rule


@pytest.mark.parametrize(
    ("reply", "kind", "items"),
    [
        ("['C', 'A']", "sequence", ["C", "A"]),
        ('The order is ["C","A"].', "sequence", ["C", "A"]),
        ("Draft: ['A', 'C']. Final: ['C', 'A']", "sequence", ["A", "C"]),
        ("[C, A]", "sequence", ["C", "A"]),
        ("[‘C’, ‘A’]", "sequence", None),
        ("C, A", "sequence", None),
        ("Of the 4 clips: [3, 1] and not [2]", "positions", [3, 1]),
        ("Of the 4 clips, 3 and 1", "positions", [4, 3, 1]),
        ("[none] 3", "positions", None),
        ("Of the 4 clips, it is clip 3", "position", [4]),
        ("Clip 1 is a sport. [3]", "position", [1]),
        ("the third", "position", None),
    ],
)
def test_the_strict_rule_keeps_the_authors_faults(reply: str, kind: str, items: list[str] | list[int] | None) -> None:
    assert read_strictly(reply, kind) == (items, "strict")


@pytest.mark.parametrize("unit", ["[", "[]", "A", "A, ", " ", "1", "1, ", "<answer>", "\\boxed{", '"answer": ['])
def test_an_answer_is_read_after_runaway_thoughts(unit: str) -> None:
    runaway = unit * (1_000_000 // len(unit))
    read_with_every_reader(f"[{runaway}]")
    assert read_list(f"<think>{runaway}</think>[K, I]", TWO).prediction == ["K", "I"]


PANELS = Wanted(3, options=["Panel 1", "Panel 2", "Panel 3"])
STORY = Wanted(3, options=["She drank the tea", "Mia filled the kettle", "She waited for it to boil"])


@pytest.mark.parametrize(
    ("reply", "wanted", "letters"),
    [
        ("Panels 1 and 2 are alike.\n\nThe correct order of the panels is: 3, 1, 2", PANELS, "CAB"),
        ("[3, 1, 2]", PANELS, "CAB"),
        ('{"answer": ["3", "1", "2"]}', PANELS, "CAB"),
        ("Panel 3 -> 1 -> 2", PANELS, "CAB"),
        ("3, 1, 2", Wanted(3, options=["Clip 2: a run", "Clip 3: a jump", "Clip 1: a fall"]), "BCA"),
        ("The order is 4, 1, 2.", PANELS, ""),
        ("Panel 1 shows a cat. Panel 2 shows a dog. Panel 3 shows both.", PANELS, ""),
        ("3, 1, 2", STORY, ""),
        ("Mia filled the kettle | Mia waited for it to boil | She drank the tea", STORY, "BCA"),
        ("1. Mia filled the kettle.\n2. She waited for it to boil.\n3. Mia drank the tea.", STORY, "BCA"),
        ("Mia filled up the kettle\nShe waited for it to boil\nShe drank the tea", STORY, "BCA"),
        ("Mia filled the kettle | The phone rang twice | She drank the tea", STORY, ""),
    ],
)
def test_options_may_be_named_by_their_number_or_a_near_quotation(reply, wanted, letters):
    assert "".join(read_list(reply, wanted).prediction or "") == letters


def read_strictly(reply, kind):
    return KINDS[kind].read(reply, row_of(kind, [], reply, strict="vector"), "strict")


def test_own_ordering_questions_have_no_strict_parser():
    assert not KINDS["sequence"].has_strict_parser(row_of("sequence", ["A"], "[A]"))


def read_with_every_reader(reply: str) -> None:
    for wanted in (FOUR, ONE):
        assert set(read_list(reply, wanted).prediction or ()) <= set(LETTERS)
    for wanted in (PLACES, ODD):
        assert all(isinstance(place, int) for place in read_list(reply, wanted).prediction or ())
    for kind in ("sequence", "positions", "position"):
        assert read_strictly(reply, kind).prediction != []


seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
PIECES = [*"AKaI13 \n.,:()[]{}\"'-İ", "answer", " is ", " or ", "clip ", "fırst", "\n1. ", "\n2. ", "odd", *CLASSES]
FORMS = ["[{}]", "{}", "Answer: {}", '{{"answer": [{}]}}', "\\boxed{{{}}}", "Let me look.\n\n**[{}]**"]
SEPARATORS = [", ", ",", " -> ", " then "]


@seeded
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join))
def test_any_reply_gives_a_list_or_nothing(reply: str) -> None:
    read_with_every_reader(reply)


@seeded
@given(st.lists(st.integers(0, 11), min_size=1, max_size=8), st.sampled_from(FORMS), st.sampled_from(SEPARATORS))
def test_a_written_list_is_read_back(indices: list[int], form: str, separator: str) -> None:
    letters, places = [LETTERS[index] for index in indices], [index + 1 for index in indices]
    sequence = Wanted(len(indices), options=CLASSES)
    assert read_list(form.format(separator.join(letters)), sequence).prediction == letters
    assert read_list(form.format(separator.join(CLASSES[i] for i in indices)), sequence).prediction == letters
    assert read_list(form.format(separator.join(map(str, places))), Wanted(len(places))).prediction == places


def test_the_authors_metric_cases_read_as_their_literals(shared_data: Path) -> None:
    options = [f"action {letter * 2}" for letter in LETTERS[:20]]
    for case in map(json.loads, (shared_data / "vector/metric_cases.jsonl").read_bytes().splitlines()):
        literal, wanted = ast.literal_eval(case["reply"]), Wanted(len(case["gold"]), options=options)
        assert read_list(case["reply"], wanted).prediction == literal
        assert read_list(f"I see {case['reply']}.", wanted).prediction == literal
        assert read_strictly(case["reply"], "sequence").prediction == literal


def test_every_real_class_name_is_read(shared_data: Path) -> None:
    names = sorted(set(json.loads((shared_data / "vector/kinetics_jsonl/k700_vname2cls.json").read_bytes()).values()))
    for start in range(0, len(names), 10):
        some = names[start : start + 10]
        wanted, letters = Wanted(10, options=some[::-1]), list(LETTERS[:10])[::-1]
        labelled = [f"{letter}. {name}" for letter, name in zip(letters, some, strict=True)]
        after = [f"{name} ({letter})" for letter, name in zip(letters, some, strict=True)]
        for reply in (", ".join(some), str(some), "\n".join(labelled), " → ".join(after)):
            assert read_list(reply, wanted).prediction == letters, reply
        places = "\n".join(f"{name}: clip {place}" for place, name in enumerate(some, 1))
        assert read_list(places, Wanted(10, asked=some[::-1])).prediction == list(range(10, 0, -1)), places


@given(
    st.lists(
        st.sampled_from([*"<\\\"':[]\n?", "answer", "not ", "if ", "[A, B]", "1. ", "boxed{C}", "<answer>D", "or "])
    ),
    st.sampled_from(["Answer: ", "final answer: ", "ANSWER: "]),
    st.sampled_from(
        [(TWO, "[C, A]"), (TWO, "['I','A']"), (FOUR, "[C, A]"), (Wanted(2), "[3, 12]"), (Wanted(1), "[4]")]
    ),
)
@settings(max_examples=500)
def test_the_shortcut_for_a_last_answer_line_reads_as_the_rules_do(before, cue, case):
    wanted, listed = case
    reply = f"{''.join(before)}\n{cue}{listed}"
    with patch.object(lists, "_ANSWER_LINE", re.compile("(?!)")):
        by_the_rules = read_list(reply, wanted)
    assert read_list(reply, wanted) == by_the_rules
