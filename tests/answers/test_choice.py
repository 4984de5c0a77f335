"""The choice reader. Every reply in the tables is synthetic: written and labelled by a model for these tests."""

import json
import time
from pathlib import Path
from string import ascii_uppercase as LETTERS

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apieval.answers.reading.choice import read_choice
from tests.answers.varied_replies import VARIED

DOOR = ["Opened the door", "Sat on the sofa", "Put down the cup", "Took the towel"]
COUNT = ["2", "3", "5", "4"]
SHAPE = ["a cube", "a sphere", "a cylinder", "a red cube"]
WHEN = ["At the beginning of the video.", "In the middle of the video.", "At the end of the video.", "Throughout."]
WAY = ["Down and to the left.", "Down and to the right.", "Up and to the left.", "Up and to the right."]
ORDER = ["fill kettle, cut bread, wash cup", "cut bread, fill kettle, wash cup", "wash cup, cut bread, fill kettle"]
WHY = ["to keep warm", "to hide from the dog", "fetch a ball", "he is tired", "show off"]
SPEED = ["slow motion", "normal speed", "sped up"]
SCENE = ["From the kitchen to the street.", "From the street to the kitchen."]
HAT = ["put on a hat", "take off a hat"]
CUP = [
    "Under the first object from the left.",
    "Under the second object from the left.",
    "Under the third object from the left.",
]
YES = ["Yes", "No"]
TEN = ["red", "green", "blue", "black", "white", "pink", "grey", "brown", "gold", "teal"]
CHINESE = ["开门", "坐下", "放下杯子", "拿毛巾"]
LISTED = "A. Opened the door\nB. Sat on the sofa\nC. Put down the cup\nD. Took the towel"

# Candidates, the letter chosen, and replies that choose it.
TABLES: list[tuple[list[str], str | None, list[str]]] = [
    # A letter in its usual dress.
    (DOOR, "B", [
        "B", "b", " B\n", "B.", "B)", "(B)", "(b)", "[B]", "[[B]]", "**B**", "**(B)**", "*B*", "`B`", '"B"', "'B'",
        "B:", "“B”", "Ｂ", "（B）", "【B】", "<B>", "$B$", "__B__", "### B", "- B", "> B", "Option B", "option b",
        "Choice B.", "B</s>", "B<|im_end|>", "```\nB\n```", "```text\nB\n```", "B!", "B。", "\ufeffB", "B\nB\nB",
        "Letter B", "\\text{B}", "✅ B",
    ]),
    # The letter with its text, perhaps explained.
    (DOOR, "B", [
        "B. Sat on the sofa", "(B) Sat on the sofa.", "B) sat on the sofa", "B: Sat on the sofa", "B - Sat on the sofa",
        "B Sat on the sofa", "**B.** Sat on the sofa", "B (Sat on the sofa)", "Sat on the sofa (B)",
        "b) sat on the sofa", "B. She sat down on the couch.", "B, because she rests afterwards.",
        "B — she is seated in the last frame.", "B\n\nShe walks in and rests.", "B\n\nA woman walks in and rests.",
        "B. A woman walks in and rests.", "Option B: Sat on the sofa", "B because she is seated at the end",
        "B. Sat on the sofa\r\n\r\nShe rests.",
        "**B**\n\nWhy not the others:\n- A: the door stays shut.\n- C: no cup.\n- D: no towel.",
        "(B) Sat on the sofa\n\n(A) is wrong because the door stays shut. (C) and (D) never happen.",
        "B. Sat on the sofa\n\nA. Opened the door - this happened earlier.\nC. Put down the cup - not shown.",
        "B. Sat on the sofa. She had opened the door before that.", "Sat on the sofa (option B).",
        "B\n\nExplanation: option A happens earlier, and option C is never shown.",
    ]),
    # Stated.
    (DOOR, "C", [
        "Answer: C", "answer: c", "ANSWER: C", "Answer:C", "Answer - C", "Answer = C", "**Answer:** C",
        "**Answer**: (C)", "The answer is C.", "the answer is c", "The answer is: **C**", "The answer is option C.",
        "Final answer: C", "My answer is C because she has nothing in her hand.", "The correct option is (C).",
        "Best option: (C)", "The best choice here would be C.", "Based on the frames, I pick C", "I'd go with C.",
        "I would choose option C.", "I'll say C.", "I think it's C.", "It is C.", "It's probably C.", "C is correct.",
        "C is the correct answer.", "Option C is the best match.", "Option (C) best describes what happens.",
        "This corresponds to option C.", "She sets it on the table, which matches (C).", "The answer is most likely C.",
        "The answer must be C.", "The answer to the question is C.", "The answer, therefore, is C.",
        "The answer appears to be (C).", "My best guess is C.", "I can't see it clearly, but if I had to guess, C.",
        "Probably C.", "So, C.", "## Analysis\nShe holds a cup.\n\n## Answer\nC",
        "### Final Answer\n\n**C. Put down the cup**", "She holds a cup, then does not.\n\n**C**",
        "She holds a cup, then does not.\n\n(C) Put down the cup", "She holds a cup, then lowers it. C",
        "B. No wait, C.", "She holds a cup, then does not. Therefore, (C).", "Conclusion: C", "The answer is C, not A.",
        "The answer is not A, it is C.", "The answer is C. A is wrong, as is B.", "The answer is C. A woman lowers it.",
        "The answer is C, a simple movement.", "Answer: C (Put down the cup)",
        "Answer: C\n\nOption A is incorrect. Option B is incorrect. Option D is incorrect.",
        "The answer is C. If the door had moved, the answer would be A.", "Selected option: C", "Correct: C",
        "The answer is C. Some might choose A, but the door stays shut.", "The answer is C and I am sure of it.",
        "The answer is A. Wait, the door stays shut. The answer is C.", "Answer: A\n\nCorrection: the answer is C.",
        "At first I thought the answer was A, but the final answer is C.", "A\n\nWait, no. Final answer: C",
        "Final answer: C\n\nOption A would be correct if the door had moved.", "The answer is **C: Put down the cup**.",
        "Answer: C\n\nA tempting but wrong answer is B.", "Answer: C. The second best option is B.",
        "I would not choose A. I choose C.", "The answer is $\\text{(C)}$.", "Answer:\n\n```\nC\n```",
        "After the meal, the person **(C) Put down the cup**.", "The most likely action is C. Put down the cup.",
        "That leaves C.", "The answer is C (not B).", "The answer is C, since A and B happen earlier.",
        "Answer: C\nConfidence: high", "The right one is C.", "I'm leaning towards C, though B is possible.",
        "Let me check whether the answer is A. It is not. So the answer is C.", "✅ Correct Answer: **C**",
        "The correct answer is C.\n\nWhy option A is incorrect: the door stays shut.", "Answer C",
        "The option that best describes the video is C.", "Answer: Put down the cup (C)", "La respuesta es C.",
        "Réponse : C", "Antwort: C", "答えはCです。", "정답: C", "Ответ: C",
    ]),
    # A walk through the options, then a verdict.
    (DOOR, "D", [
        "A. Opened the door - no.\nB. Sat on the sofa - no.\nC. Put down the cup - no.\nD. Took the towel "
        "- yes.\n\nSo D.",
        "(A) The door stays shut.\n(B) She stands.\n(C) No cup.\n(D) She lifts it.\n\nThe answer is (D).",
        "**Option A:** not seen.\n**Option B:** not seen.\n**Option C:** earlier.\n**Option D:** seen.\n\n**D**",
        "A is wrong. B is wrong. C is wrong. D is correct.", f"{LISTED}\n\nAnswer: D", f"{LISTED}\n\nD",
        f"{LISTED}\n\nShe reaches for the rail.\n\n**D. Took the towel**",
        "Option A is not correct, as the door stays shut. Option D is correct.",
        "Option A is a good guess, but the door stays shut. Option D fits best.",
        "- (A) Opened the door: incorrect\n- (B) Sat on the sofa: incorrect\n- (D) Took the towel: correct",
        "A. Opened the door ❌\nB. Sat on the sofa ❌\nC. Put down the cup ❌\nD. Took the towel ✅",
        "Evaluating each option:\nA: no\nB: no\nC: no\nD: yes\nHence option D.",
        "A) Opened the door. This is not shown.\n\nWhat she does is reach for the rail, so the answer is D.",
    ]),
    # JSON, boxes, tags and thinking.
    (DOOR, "A", [
        '{"answer": "A"}', '{"answer":"(A)"}', "{'answer': 'A'}", '```json\n{"answer": "A"}\n```', '{"choice": "a"}',
        '{"reasoning": "The answer is B at first sight.", "answer": "A"}', '{"answer": "Opened the door"}', '["A"]',
        '{"answer": "A", "reasoning": "Option B is correct only later."}', '{"answer": ["A"]}', '{"final_answer": "A"}',
        '{"result": {"answer": "A"}}', '{"answer": "A", "reason": "the hand', 'Here it is: {"selected_option": "A"}',
        "\\boxed{A}", "$\\boxed{\\text{A}}$", "\\boxed{\\textbf{(A)}}", "\\boxed{A. Opened the door}", "\\boxed{a}",
        "\\boxed{\\text{Opened the door}}", "The final answer is $\\boxed{A}$. I hope it is correct.",
        "\\boxed{B} is a draft. On reflection: \\boxed{A}", "<answer>A</answer>",
        "<answer>\n(A) Opened the door\n</answer>", "<ANSWER>A</ANSWER>", "<answer>A",
        "<|begin_of_box|>A<|end_of_box|>", "<think>The answer is B.</think>A",
        "The answer is B, or is it?</think>\n\nA", "<thinking>B or C?</thinking>\nThe answer is A.",
        "I will reply inside <answer></answer> tags. <answer>A</answer>", "◁think▷B?◁/think▷A",
        "The answer is A because the door moves.", "A. The door swings wide.", "A is the answer.",
        "Answer: A\nShe leaves.", "<answer>The correct answer is A.</answer>", "The answer is A", "A Opened the door",
        "A, since the door moves.",
    ]),
    # An option's own text.
    (DOOR, "B", [
        "Sat on the sofa", "sat on the sofa.", "**Sat on the sofa**", '"Sat on the sofa"',
        "The person sat on the sofa.", "The answer is: sat on the sofa.", "A woman sat on the sofa.",
        "Answer: Sat on the sofa\nShe opened the door earlier.",
        "She sat on the sofa. There is no sign that she opened the door.", "She looks tired.\n\nSat on the sofa",
    ]),
    # No choice.
    (DOOR, None, [
        "", " ", "(", ")", ".", "E", "(F)", "Answer: E", "Answer:", "The answer is", "\\boxed{}", "<answer></answer>",
        "A or B", "A, B", "(A)(B)", "A and C", "A/B", "AB", "A\nB", "B, C, D", "Answer: A or B", "Answer: A, C",
        "The answer is either B or C.", "The answer is (B) or (C).", "Both A and B are correct.", "Answer: B and D",
        "The answer is B or maybe C.", "The answer is B, or possibly C.", "It could be A, or it could be C.",
        "Options B and C are correct.", "B is correct. C is also correct.", "\\boxed{A, B}", '{"answer": ["A", "B"]}',
        "\\boxed{A} or \\boxed{B}", "B. Sat on the sofa\nC. Put down the cup",
        "B. Sat on the sofa and C. Put down the cup", "Answer:\nB. Sat on the sofa\nD. Took the towel",
        "Neither A nor B is correct.", "A. Sat on the sofa", "The answer is C. Took the towel",
        "<answer>B. Opened the door</answer>", LISTED, f"The options are:\n{LISTED}", "None of the above.",
        "Can't tell", "I cannot determine the answer.", "I'm sorry, I can't see any video.", "A man sits.",
        "A person walks across a room.", "The answer is a bit unclear.", "Answer: A person walks about.",
        "The answer is not B.", "Not B.", "B is incorrect.", "Option A is wrong.", "It isn't C.", "I would not pick D.",
        "I can rule out option A.", "(A) is not shown in the video.", "I can't tell whether the answer is B.",
        "If she sits, the answer is B. If she drinks, the answer is C.", "Is the answer B?", "N/A", "Answer: N/A",
        '{"answer": null}', '{"answer": "unknown", "reasoning": "Option B is correct only if she sits."}',
        "<think>The answer is B. But wait, let me look at", "<think>The answer is B.</think>",
        "Let me go through them.\nA. Opened the door: the door stays shut.\nB. Sat on the sofa: she",
        "Let me go through them.\n\nA. Opened the door", "Option A: the door stays shut, so no.\nOption B:",
        "A. Opened the door: not shown.\nB. Sat on the sofa: not shown.\nNone of them fits.",
        "She never opened the door.", "She opened the door and sat on the sofa.", "Either she sat on the sofa or left.",
        "I can't tell if she sat on the sofa.", "The answer is B. Actually, no: none of the options is correct.",
        "Answer: B\n\nWait, that is wrong. Final answer: none of them.", "Please answer with A, B, C or D.",
        "Person A hands something to person B.", "She takes vitamin C.", "Plan B is to look again.", "D-shaped handle",
        "Reply in the form 'Answer: X'.", "A.I. cannot watch videos.", "The answer depends on the frames.",
        "Option A says that she opened the door. Let me check the", "b/c it is dark",
        "A. Opened the door - incorrect, it stays shut.", "The incorrect option is A.",
        "To answer a question I need frames.",
    ]),
    # Digits are text.
    (COUNT, "B", [
        "3", "3.", "**3**", "Three", "3 times", "Answer: 3", "The answer is 3.", "B. 3", "(B) 3 times", "\\boxed{3}",
        '{"answer": 3}', '{"answer": "3"}', "The person claps 3 times.", "He does it three times.", "3 (B)",
        "1. clap\n2. clap\n3. clap\n\nThe answer is 3.", "I count claps at 2 s, 4 s and 5 s.\n\nAnswer: B",
        "B\n\n2 claps come early and one late.", "B. 2 claps come early and one late, which makes 3.",
    ]),
    (COUNT, None, [
        "1", "7", "23", "3.5", "2 or 3", "3-4 times", "Option 1", "Option 2", "A. 3", "Answer: (C) 4",
        "The answer is 3 or 4.", "In frame 3 he lifts his hand.", "The video lasts 5 seconds.", "1. He claps.\n2. He",
        "He claps more than 3 times.", "The answer is 2.5", "I see 2 people but cannot count the claps.",
        "He claps at 0:03.", "-3", "Step 2: count", "There are 2 people, and one claps 6 times.",
    ]),
    # The article is not a letter, and the longest text wins.
    (SHAPE, "B", ["a sphere", "A sphere.", "Sphere", "The answer is a sphere.", "Answer: A sphere", "It is a sphere."]),
    (SHAPE, "D", ["A red cube", "It is a red cube.", "D. a red cube", "The answer is a red cube."]),
    (SHAPE, None, ["A cone", "The answer is a cone.", "a cube or a sphere", "It is not a cube.", "A. a red cube"]),
    (WHEN, "C", [
        "At the end of the video", "The action happens at the end of the video.", "(C) At the end of the video.",
        "At the beginning of the video he stands still. He drinks later.\n\nAnswer: C",
    ]),
    (WHEN, None, [
        "At the beginning of the video, a man enters. Then he walks to the", "Near the start or the end.",
        "At the beginning of the video, a man enters. He drinks much later, just before it stops.",
    ]),
    (WAY, "D", ["Up and to the right", "The cube moves up and to the right.", "D) Up and to the right."]),
    (WAY, None, ["Up", "To the right.", "C. Up and to the right."]),
    (ORDER, "B", [
        "cut bread, fill kettle, wash cup", "Cut bread, fill kettle, wash cup.", "B. cut bread, fill kettle, wash cup",
        "The order is: cut bread, fill kettle, wash cup.", "cut bread -> fill kettle -> wash cup", "B. cut bread, fill",
    ]),
    (ORDER, None, ["cut bread", "fill kettle, wash cup, cut bread", "A. cut bread, fill kettle, wash cup"]),
    (YES, "B", ["No", "No.", "No, it stays put.", "Answer: no", "B. No"]),
    (YES, None, ["There is no way to tell.", "No idea.", "Yes and no.", "C", "No one can tell from these frames."]),
    # "I" is a word too.
    (TEN, "I", ["I", "(I)", "Answer: I", "I. gold", "The answer is I."]),
    (TEN, "C", ["I think the answer is C.", "Answer: I think it is C.", "I choose C", "Answer: C, I believe."]),
    (TEN, None, [
        "I cannot tell.", "Answer: I don't know.", "I'm not sure.", "The answer I would give depends on light.",
    ]),
    (CHINESE, "B", [
        "答案：B", "答案是B。", "正确答案为（B）", "故选B", "因此选择B选项。", "选项B正确。", "B、坐下", "坐下",
        "答案：坐下", "【答案】B", "A项错误，门没有开。B项正确。", "我认为应该选B，因为她坐下了。", "**最终答案：B**",
        "不选A，选B。", "答案是 B 而不是 A",
    ]),
    (CHINESE, None, [
        "无法确定。", "答案：A或B", "答案：A、C", "答案：AC", "选项A不正确。", "以上都不对", "答案：A. 坐下",
        "她没有开门。",
    ]),
    # A repeated candidate is one choice.
    (["left", "right", "left"], "A", ["left", "A. left", "It goes left.", "A or C"]),
    (["left", "right", "left"], "C", ["C", "C. left", "The answer is (C) left."]),
    # Letters outrank texts that look like letters.
    (["B", "A", "C"], "A", ["A", "Answer: A"]),
    (["B, A, C", "C, A, B", "A, B, C"], "B", ["C, A, B", "Answer: (B) C, A, B", "B"]),
    (["-1", "1", "1.5", "15"], "A", ["-1", "The answer is -1."]),
    (["-1", "1", "1.5", "15"], "C", ["1.5", "The answer is 1.5."]),
    (["left", "right", "None of the above"], "C", ["None of the above.", "The answer is none of the above."]),
    # Longer replies, as chat models write them.
    (WHY, "C", [
        "Based on the frames, the boy most likely crawls under the table to **C. fetch a ball**. He comes "
        "out holding one, and he doesn't look tired.",
        "I can't view the video directly, but a common reason would be **C. fetch a ball**. If you share "
        "more, I can help.",
        "Without more context it is hard to be sure. However, **C. fetch a ball** seems the most plausible.",
        "The most likely reason is:\n\n**C. fetch a ball**\n\nOptions A and B lack support, and D (he is "
        "tired) is unlikely.",
        "The boy goes under the table to fetch a ball.", "The boy goes under the table to fetch a ball (option C).",
        'Of the options given, "fetch a ball" is the best answer.',
        'The best answer is "fetch a ball" (C), as he comes back with it.',
        "The answer is C) fetch a ball, since A) to keep warm and B) to hide from the dog make no sense here.",
        "Given the choices:\nA. to keep warm\nB. to hide from the dog\nC. fetch a ball\nD. he is tired\nE. "
        "show off\n\nThe most suitable would be C.",
        "None of the options is exact, but the closest is C.",
        "None fits perfectly. The closest option would be **C. fetch a ball**.",
        "He fetches a ball. So the correct answer is C: fetch a ball. The other options (A, B, D, E) are "
        "not supported.",
        "The correct answer is:\n\nC. fetch a ball\n\nA. to keep warm is incorrect because the room is "
        "warm.\nB. to hide from the dog is incorrect.",
        "**Answer: C**\n\n**Why the other answers are wrong:**\n\n**A:** the room is warm.\n**B:** there is no dog.",
        "**C. fetch a ball**\n\n**Reasoning:**\n1. A ball rolls away.\n2. He follows it.\n\n**Other "
        "options:**\n- **A. to keep warm**: no sign.\n- **E. show off**",
        "Looking at the frames:\n- 0s: ball rolls\n- 2s: boy crawls\n\nThis is consistent with **(C) fetch a ball**",
        "He is after the ball, so option C is right.", "Option C, fetch a ball, is the most accurate.",
        "C is my answer.", "I believe C is the right choice.", "I would answer C.", "My pick: C", "Thus, we select C.",
        "We can conclude that the answer should be (C).", "**Final Answer**\n\n\\[\n\\boxed{C}\n\\]",
        "Answer: **C**. Note that answer B would need a dog.",
        "Answer: C\n\nAnswer B is wrong because there is no dog.",
        "Answer: C\n\nWhile answer A is possible, it is less likely.",
        "The answer is C. The most likely distractor is B.", "ANSWER: $C$", "Answer: [C]", "Answer: <C>",
        "Best Option: (C", "C)", "C. fetch a ball<|eot_id|>", "The correct answer is option **C**: *fetch a ball*.",
        "<think>\nHmm.\n</think>\n<answer>C. fetch a ball</answer>",
        "<think>hm</think>\n<answer>\nfetch a ball\n</answer>", "<think>hm</think> answer>C</answer>",
        "<think>hm</think>\n<answer>C></answer>", "<think>hm</think><C>", "<think>hm</think>\nC</answer>",
        '{"step_by_step_thinking": "He says \\"mine\\". Option A is wrong.", "answer_choice": "C. fetch a ball"}',
        '{"answer":"The boy goes there to fetch a ball."}',
        '{\n "reasoning": "no, wait, he has a ball",\n "answer": "C"\n}',
        "A ball rolls under the table and he follows it. C. fetch a ball", "A: C", "Assistant: C",
        "The answer is C.\n\nI hope this helps! A good question.", "Between B and C, I'd choose C.",
        "It's either B or C; the ball makes C more likely. Answer: C", 'Therefore, the correct answer is "[[C]]".',
        "The reason is C. fetch a ball", "So he wants the ball, making (C) the best choice.",
        "The video supports option C.",
        "(A) to keep warm: unlikely.\n\n(B) to hide from the dog: no dog.\n\n(C) fetch a ball: this is the "
        "best answer.\n\n(D) he is tired: no.",
        "根据视频，男孩去捡球，所以正确答案是 **C. fetch a ball**。", "综上所述，本题选C。", "答案为C项", "答：C",
        "【答案】 C <eoa>\n【解析】A项，没有提到。",
    ]),
    (WHY, None, [
        "It might be A. to keep warm, but it might also be D. he is tired.",
        "The answer could be A. to keep warm or D. he is tired.",
        "The best answers are A. to keep warm and D. he is tired.",
        "Possible answers:\n- A. to keep warm\n- D. he is tired",
        "The most likely reasons are:\n\n**A. to keep warm** - he shivers.\n\n**D. he is tired** - he yawns.",
        "A.to keep warm, D.he is tired", "Answer: C. fetch a ball; E. show off", "Answer: (C) and (E)", "C & E",
        "C + E", "Answer: C, D, or E", "C. fetch a ball (or E. show off)",
        "I can't access videos. People often do that to keep warm.",
        "Please describe the video, and I can say whether he is tired.",
        "None of the options match. The answer would be F. chase a cat.",
        "The correct answer is not among the options (A-E).",
        "To find the best answer, consider each:\n\nA. to keep warm: the room looks",
        "Let's analyze each answer:\n\n1. **A. to keep warm**: He wears a coat.\n2. **B. to hide from the dog**: A dog",
        "Option A (to keep warm) is possible. Option D (he is tired) is also possible.",
        "There is no evidence for option A.", "The answer is definitely not C.", "I don't think the answer is C.",
        "C can be eliminated.", "(C) fetch a ball is not the reason.",
        "The video does not give the answer. A dog is nearby.", "Answer: A dog chases him.", "The answer is A boy.",
        "E.to keep warm.", "Answer: D. show off", "**B. fetch a ball**\n\nHe comes back with it.",
        "The boy crawls under a table. It is unclear why. Maybe he is tired.",
        "Answer with the option's letter from the given choices directly.",
        "Question: why?\nA. to keep warm\nB. to hide from the dog\nAnswer:",
        "<think>hm</think><answer>B</answer> or <answer>C</answer>", "<answer>B C</answer>", "<answer>BC</answer>",
        "<answer>X</answer>", "One might think the answer is A, but the room is warm, so",
        "The answer might be A, but let me check the later frames", "Answer: (A) or (D), depending on the weather.",
        "I choose not to guess.", "A是错误的。", "B和C都正确。",
    ]),
    (SPEED, "C", [
        "The video is sped up. Clouds race by, which would not happen at normal speed.",
        "The clip appears to be sped-up, as the clouds race by.", "The video is not in slow motion; it is sped up.",
        "The clouds race by. This suggests that the video is sped up.",
        "Clouds race by faster than at normal speed. Therefore, the video is sped up.", "The best option is sped up.",
        "The video is sped up. At normal speed the clouds would barely move.",
        "The video is sped up, as the clouds move faster than normal speed.",
    ]),
    (SPEED, None, [
        "The video is much faster than normal speed.", "It starts at normal speed and is then sped up.",
        "Compared with normal speed, the clouds race by.", "It is too fast for slow motion.",
    ]),
    (COUNT, "D", [
        "There are 4 moving objects.", "Four.", "4 objects", "The person jumps four times in the video.",
        "I counted 4.\n\n(D) 4", "Total: 4", "Count: 4\nAnswer: D", "The answer is 4 (option D).",
        "The answer is D (4).", "(D) 4.", "D) four", "**4** times",
    ]),
    (COUNT, None, [
        "The answer is 6.", "The answer is 2 (option B).", "3 to 4", "Answer: 3 to 4", "Between 3 and 4.",
        "The video shows 2 people jumping several times.", "The answer is 3 + 1", "Answer: B. 4 times",
    ]),
    (CUP, "B", [
        "Let's track the ball.\n\n1. It starts under the first object from the left.\n2. The first and "
        "second cups swap.\n\nThe ball ends up under the second object from the left.\n\n**Answer: (B)**",
        "The ball begins under the first object from the left. After one swap it is in the middle.\n\n(B) "
        "Under the second object from the left.",
        "The hidden object is under the second object from the left.",
        "**(B) Under the second object from the left.**\n\nIt starts under the first object from the left "
        "and moves once.",
        "Tracking the cups, the correct option is **(B) Under the second object from the left**.",
        "B) Under the second object from the left. The ball starts under cup A and moves.",
        "Label the cups A, B and C. The ball starts in A. A and C swap, then C and B swap. The final answer is (B).",
        "Initially the ball is under the third object from the left. After the swaps, it is under the "
        "second object from the left. So the best option is B.",
    ]),
    (CUP, None, [
        "The ball is first placed under the first object from the left. The cups are then shuffled, and it "
        "ends up in the middle.",
        "The ball starts under the third object from the left.",
        "I lost track of the ball, so any of (A), (B) or (C) is possible.",
    ]),
    (SCENE, "A", [
        "The scene changes from the kitchen to the street.",
        "(A) From the kitchen to the street.\n\nThe first frames show a stove; (B) reverses the order.",
        "A\n\n(B) has the order reversed.",
        "A. From the kitchen to the street.\n\nOption B is the reverse of what happens.",
        "The right answer is (A); (B) is the reverse.", "Answer: A, as B reverses it.",
        "The video opens indoors and cuts outside, so **A** is correct.",
        "The video opens indoors and cuts outside — **A**.", "The video opens indoors → **(A)**",
        "I'd say (A), though it's hard to tell.", "**Correct Option: A**", "Answer (A)",
        "The best description is A: From the kitchen to the street.", "Answer:(A)From the kitchen to the street.",
        "(A)From the kitchen to the street", "The answer is A as the stove comes first.",
        "The answer is A based on the frames.", "Option A\nThe stove comes first.",
        "A is the most accurate description of the video.", 'The answer is "A".',
        "Final Answer: The final answer is A. I hope it is correct.",
    ]),
    (HAT, "B", [
        "Although (A) looks similar, (B) is the better choice.",
        "The person is seen to take off a hat.", "take off a hat (B)", "The person takes the hat off, so (B).",
        "The action is **(B) take off a hat**. It is not (A) put on a hat.",
        "The person does not put on a hat; they take off a hat.\n\nAnswer: B", "Rather than A, the answer is B.",
        "The correct choice:\n> B",
        "**Step 1:** hat on.\n**Step 2:** hat off.\n\n**Conclusion:** The person performs option (B).",
        "The answer: B.", "My final answer would have to be B.", "Result: B", "Output: B", "Prediction: (B)", "Ans: B",
        "The answer is B.\n\n---\n\n*Note: if the video is reversed, the answer would be A.*",
        "Answer: B\n\nThe most likely source of confusion is (A) put on a hat.",
        "B. take off a hat. The answer would be A only if the clip were reversed.",
        "Answer: B. (If reversed, the answer is A.)", "Answer: B\n\nIn a reversed clip, the answer would be A.",
    ]),
    (HAT, None, [
        "The person is either putting on or taking off a hat.", "Both (A) and (B) occur.",
        "I'm unable to view videos. Could you describe it? Then I can choose between (A) and (B).", "(C) wave a hand",
        "The answer is C. wave a hand", "The frames are black, so neither option applies.", "A hat is visible.",
        "A person wearing a hat.", "Your question asks whether they put on a hat.", "Sorry, an error occurred.",
    ]),
    (COUNT, "C", [
        "The person slams the table **5** times.\n\n**(C) 5**", "I count five distinct slaps.",
        "Slaps: frames 2, 4, 7, 9, 12. That is 5 in total, so C.", "C (5 times)", "The answer is 5, which is option C.",
        "There were 5.", "(C)\n\n5 slaps are visible.",
    ]),
    (COUNT, None, [
        "I count 6 slaps, which is not an option.", "About 4 or 5.", "The first slap is at frame 2.",
    ]),
]  # fmt: skip
ANGLE = ["30°", "45°", "60°", "75°"]
TABLES += [
    (ANGLE, "C", [r"Thus $\boxed{60^\circ}$", "选项A不对，选项C符合题意。", "∠A是60°，对应选项C。"]),
    (ANGLE, "D", ["B has three sides. So the missing one is D.", "If I had to guess, it would be D."]),
    (ANGLE, None, ["∠A 的度数未知。", "A点在圆上。", "So what it is not is D."]),
]
TABLES += [
    # A change of mind.
    (DOOR, "B", [
        "Answer: A\nWait, actually it is B.", "Answer: A\nSorry, I meant B.", "A. Actually, B.", "A (sorry, B)",
        "Answer: A. Or rather, B.", "<answer>A</answer> Oops, it should be B.", '{"answer": "A"}\nSorry, it is B.',
        "The answer is A. I was wrong. She sits, so B.", "Answer: C\n\nUpon closer inspection, option B is correct.",
        "I choose A - no, wait - B.", "Answer: A. I am changing my answer from A to B.", "Answer: A\nMy bad: B",
        "Answer: A\nWait, actually it's B because she sits.", "Answer: A. Hmm, no. B. Sat on the sofa",
        "Answer: A. Wait, it is C. Sorry, it is B.", "Answer: A\nActually, I think B.", "Answer: ~~A~~ B",
    ]),
    (DOOR, "A", [
        "Answer: A\nWait, let me check again. Yes, A.", "Answer: A. Actually, B happens later.",
        "Answer: A. Wait, is it B? No.", "A. The colour needs no correction.", "Answer: A. In fact, C is never shown.",
        "Hmm, it is not A at first. Later the door moves. Answer: A", '{"answer": "A", "note": "Hm. Actually, B."}',
        "Answer: A. If I made a mistake, tell me.", "Answer: A\nWait, B is wrong, so I keep it.",
        "Answer: A\n\nB: No, she stands.\nC: No, there is no cup.",
        "A is correct.\nIs it B? No.\nC. Put down the cup? No.",
    ]),
    (DOOR, None, [
        "Answer: A. Wait, that's not right.", "Answer: A\nActually, A is wrong.", "Answer: A. Hmm, maybe B fits too.",
        "Answer: A\nI take that back.", "Answer: A\nThe last frame changes things. It is B.",
        "Answer: A. Wait, she sat on the sofa.", "Answer: A\nHowever, B is correct.", "The closest a",
        "We square it (B^2 + 1) and get (1.", "她在房间里。A选项",
        "Option A covers too little. Option B covers too much.",
    ]),
    # Options that hold a letter.
    (["Box A", "Box B"], "B", [
        "Box B", "Box A cuts off the tail. Box B fits better.", "I see Box A and Box B. So the tighter one is Box B.",
        "Box A is loose. The tighter box is B.", "(B) Box B",
    ]),
    (["Box A", "Box B"], None, ["(A) Box B", "Box A and Box B are alike.", "The tighter one is not Box B."]),
    (["A is taller", "B is taller"], "B", ["B is taller than A.", "Answer: B is taller, by a head."]),
    (["A is taller", "B is taller"], None, ["A is taller or B is taller.", "A is shorter."]),
    (["C cuts bread", "C pours tea", "C reads"], "B", ["C pours tea slowly.", "Answer: C pours tea into a mug."]),
    (["C cuts bread", "C pours tea", "C reads"], "C", [
        "C", "C. C reads", "Answer: C because of the book", "C is correct.",
    ]),
    (["C cuts bread", "C pours tea", "C reads"], None, ["Answer: C opens a tin.", "The answer is C is cooking."]),
    (["M", "P", "T"], "C", ["T", "\\boxed{T}", "The answer is T."]),
    # Other languages and scripts.
    (DOOR, "B", [
        "所以我選擇 B", "應該選 B", "正確答案為 B，因為她坐下了。", "我会选择B，因为她坐下了。",
        "門一直是關著的，故選B。",
        "答案不是A，而是B。", "B因为她坐下了", "选项B是正确答案。选项A不太准确。", "答案是：\n\nB", "答案選B",
        "应该是B。",
        "【回答】b", "正解はAではなくBです。", "Bです。", "答えはBだと思います。", "正解はAです。すみません、Bです。",
        "정답은 A가 아니라 B입니다.", "B를 선택하겠습니다.", "답: b", "La respuesta a la pregunta es B.",
        "La respuesta no es A, sino B.", "La respuesta es B, no A.", "Resposta: letra b)", "Alternativa B.",
        "B est la bonne réponse.", "La réponse est B car elle ne sort pas.", "Richtig ist B.", "Ответ: Б", "В",
        "Верный вариант: В, так как она села.", "Yanıt: B", "Doğru seçenek B'dir.", "أختار الخيار B", "उत्तर: B",
        "Câu trả lời là B.", "Đáp án: B. Cô ấy ngồi", "Ich würde B wählen.", "C'est B.", "Saya memilih B.",
        "คำตอบคือ ข", "Ａｎｓｗｅｒ：Ｂ", "Answer: Β", "𝐁", "Caption B",
        "Thus b is correct.", "The answer is b, as she rests.", "A is wrong, B is correct.",
    ]),
    (DOOR, "A", ["A resposta é A.", "A é a resposta correta.", "La respuesta es la A porque la abre.", "Ответ: А"]),
    (DOOR, "C", ["А) нет\nБ) нет\n\nОтвет: В", "Ответ: С"]),
    (DOOR, None, [
        "答案是B吗？", "如果她坐下，答案是B。如果她开门，答案是A。", "B不是正确答案。", "排除B。", "選項B是錯的。",
        "答えはBではない。", "Bは不適切です。", "正解はBですか？", "B는 오답입니다.", "¿La respuesta es B?",
        "La opción B describe algo que no ocurre.", "A alternativa B não está correta.", "A resposta é B ou C.",
        "B n'est pas correcte.", "B ist nicht richtig.", "Вариант B не подходит.", "В кадре темно.", "B yanlış.",
        "Tôi không chọn B.", "ข้อ B ไม่ถูกต้อง", "A pessoa fica de pé.", "Die Antwort B kann nicht stimmen.",
    ]),
    (["abre la puerta", "no hace nada"], "B", ["Respuesta: B) no hace nada", "La respuesta es: no hace nada"]),
    (["abre la puerta", "no hace nada"], None, ["Ella nunca abre la puerta.", "Respuesta: A. no hace nada"]),
]  # fmt: skip
TABLES += VARIED
CASES = [(reply, candidates, letter) for candidates, letter, replies in TABLES for reply in replies]


@pytest.mark.parametrize(("candidates", "letter", "replies"), TABLES)
def test_synthetic_replies(candidates: list[str], letter: str | None, replies: list[str]) -> None:
    assert {reply: read_choice(reply, candidates).prediction for reply in replies} == dict.fromkeys(replies, letter)


@pytest.mark.parametrize(
    ("reply", "rule"),
    [
        ("(B)", "whole"),
        ('{"answer": "B"}', "json"),
        ("<answer>B</answer>", "tagged"),
        ("\\boxed{B}", "boxed"),
        ("The answer is B, not A.", "stated"),
        ("She looks tired. So, B.", "closing"),
        ("B. She rests.", "leading"),
        ("A is wrong. B is correct.", "endorsed"),
        ("If that is a sofa, the answer is B.", "supposed"),
        ("The video supports option B.", "only-marked"),
        ("The person sat on the sofa.", "named"),
    ],
)
def test_each_rule_gives_its_name(reply: str, rule: str) -> None:
    assert read_choice(reply, DOOR) == ("B", rule)


def test_a_question_that_the_model_makes_up_afterwards_is_ignored() -> None:
    assert read_choice("B. Sat on the sofa\n\nWhat next?\nA. eat\nB. sleep\nAnswer: A", DOOR).prediction == "B"


@pytest.mark.parametrize("unit", ["[", "{", "A", "A, ", " ", "1", "<think>", "<answer>", "\\boxed{", '"answer": ['])
def test_an_answer_is_read_after_runaway_thoughts(unit: str) -> None:
    runaway = unit * (1_000_000 // len(unit))
    assert read_choice(runaway, DOOR).prediction in (None, "A")
    assert read_choice(f"<think>{runaway}</think>C", DOOR).prediction == "C"


@pytest.mark.parametrize(
    "unit", ["选A", "A或", "正确x选项", "respuesta la A,", "Answer: A. Wait, ", "В ", "correspond "]
)
def test_a_reply_that_loops_is_read_quickly(unit: str) -> None:
    started = time.process_time()
    read_choice(unit * 2000, DOOR)
    assert time.process_time() - started < 2


seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
PIECES = [*"ABEaI3 \n.,:()[]{}\"'*?İ", "answer", " is ", " or ", "option ", "<answer>", "</think>", "\\boxed{", *DOOR]
PIECES += ["答案", "不", "选", "は", "respuesta", " es ", "Б", "Wait, ", "Point "]
jumble = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join)


@seeded
@given(jumble, st.lists(jumble, max_size=5) | st.just(DOOR))
def test_any_reply_gives_an_offered_letter_or_nothing(reply: str, candidates: list[str]) -> None:
    assert read_choice(reply, candidates).prediction in (None, *LETTERS[: len(candidates)])


@seeded
@given(jumble, st.sampled_from(CASES))
def test_thoughts_change_nothing(thoughts: str, case: tuple[str, list[str], str | None]) -> None:
    reply, candidates, letter = case
    assert read_choice(f"<think>{thoughts}</think>{reply}", candidates).prediction == letter


@seeded
@given(st.permutations(COUNT), st.sampled_from(COUNT), st.sampled_from(["{}", "Answer: {}", "He claps {} times."]))
def test_a_digit_is_never_a_position(candidates: list[str], digit: str, form: str) -> None:
    assert read_choice(form.format(digit), candidates).prediction == LETTERS[candidates.index(digit)]


@seeded
@given(st.permutations("ABCD"), st.sampled_from([" or ", " and ", ", ", "/"]), st.sampled_from(["", "Answer: "]))
def test_two_letters_are_no_choice(letters: list[str], joiner: str, cue: str) -> None:
    assert read_choice(cue + joiner.join(letters[:2]), DOOR).prediction is None


@pytest.mark.parametrize(("name", "most_missed"), [("choices", 1), ("choices-2", 0)])
def test_agreement_with_the_labels_of_real_replies(shared_data: Path, name: str, most_missed: int) -> None:
    rows = [json.loads(line) for line in (shared_data / f"replies/{name}.jsonl").read_bytes().splitlines()]
    pairs = [(read_choice(row["reply"], row["options"]).prediction, row["choice"]) for row in rows]
    assert sum(read == label for read, label in pairs) >= len(rows) - most_missed
    assert sum(read not in (None, label) for read, label in pairs) == 0
