"""Corrections, options with a letter in them, and other languages. Every reply is synthetic and model-labelled."""

DOOR = ["Opened the door", "Sat on the sofa", "Put down the cup", "Took the towel"]
POINTS = ["Point A", "Point B", "Point C", "Point D"]
CLOSER = ["A is closer", "B is closer"]
WEARER = ["C washes the dishes", "C sweeps the floor", "C folds a shirt", "A man hands C a cup"]
VITAMIN = ["Vitamin C", "Vitamin D", "Vitamin A", "Iron"]
ANIMAL = ["A dog runs in", "A cat jumps down", "A bird lands", "Nothing moves"]

VARIED: list[tuple[list[str], str | None, list[str]]] = [
    (DOOR, "B", [
        "Answer: A\n\nHmm, looking at the last frame again, I think it should be B.",
        "The answer is (C). Oops, I misread the frames. It's (B).", "A\n\nEdit: B",
        "I'd pick D. Actually, make that B.", "Answer: A. Hold on, she is seated at the end, so B is correct.",
        "\\boxed{A}\n\nWait, I made a mistake. The correct answer is B.",
        "Answer: C\nMy apologies, the right option is B.",
        "The answer is B. Actually, this is quite clear from the last frame.",
        "Answer: B\n\nWait, could it be A? No, the door stays shut. B it is.",
        "Answer: B. Sorry for the short explanation.", "The answer is A... no, B.",
        "Answer: D\n\nOn reflection I'll change my answer to B.", "B. Let me double-check: she bends, then rests. Yes.",
        "答案是A。等等，不对，应该是B。", "La respuesta es A. Perdón, quise decir B.",
        "根據影片內容，她最後坐在沙發上，因此最合適的選項是 (B)。", "她进门后坐下了，所以这道题应选 B 项。",
        "通过观察可知，B选项最符合视频内容。", "我的選擇是B", "A不对，C也不对，答案应为B。",
        "動画では女性がソファに座っています。したがって、正解は「B」です。", "最も適切な選択肢はBです。",
        "Aは誤りです。Bが正しいと思います。", "私はBを選びます。",
        "영상에서 여성은 소파에 앉습니다. 따라서 정답은 B입니다.", "B번이 정답입니다.", "가장 적절한 답은 (B)입니다.",
        "La mujer se sienta al final, por lo que la opción correcta es la B.", "Me quedo con la opción B.",
        "No es la A. La respuesta correcta sería B) Sat on the sofa.",
        "A mulher senta no sofá. Portanto, a alternativa correta é a letra B.", "A resposta certa é (B).",
        "A alternativa B está correta, pois ela se senta.", "Elle s'assoit à la fin. La bonne réponse est donc la B.",
        "Je choisis l'option B.", "Il s'agit de la réponse B.", "Die richtige Antwort lautet B, da sie sich hinsetzt.",
        "Ich entscheide mich für Option B.", "Antwort A ist falsch. Antwort B ist richtig.",
        "La risposta corretta è la B, perché si siede.", "Scelgo B.", "Женщина садится на диван. Правильный ответ — B.",
        "Ответ: В", "Я выбираю вариант B, так как она садится.", "الإجابة الصحيحة هي B لأنها جلست.", "الجواب: (ب)",
        "महिला सोफे पर बैठती है, इसलिए सही उत्तर B है।", "विकल्प (B) सही है।",
        "Kadın koltuğa oturuyor. Doğru cevap B şıkkıdır.",
        "Cevap B'dir.", "Đáp án đúng là B vì cô ấy ngồi xuống.", "Tôi chọn B.", "Jawaban yang benar adalah B.",
        "Jawabannya B, karena dia duduk.", "คำตอบที่ถูกต้องคือข้อ B", "ตอบ B ครับ", "Het juiste antwoord is B.",
        "Poprawna odpowiedź to B.", "Правильна відповідь: B", "پاسخ صحیح گزینه B است.", "সঠিক উত্তর হল B।",
        "Η σωστή απάντηση είναι Β.", "Jibu sahihi ni B.", "Rätt svar är B.", "התשובה הנכונה היא B.", "Ⓑ", "🅱️",
    ]),
    (DOOR, None, [
        "Answer: A\n\nWait, that can't be right. Let me look at the frames again and",
        "The answer is A. Actually, I'm wrong.",
        "Answer: A. Sorry, not A.", "答案不是B。", "我不会选择B。", "可能是A，也可能是B。", "正解はBではありません。",
        "AかBのどちらかです。", "正解はAとCです。", "정답은 B가 아닙니다.", "정답은 A 또는 B입니다.",
        "La respuesta no es B.",
        "La respuesta es A o B.", "A resposta não pode ser determinada.", "A mulher entra na sala.",
        "La réponse n'est pas B.", "Die Antwort ist nicht B.", "Die Antwort ist A oder C.",
        "La risposta B è sbagliata.",
        "Ответ B неверен.", "Ответ: В видео ничего не видно.", "الإجابة ليست B.", "सही उत्तर B नहीं है।",
        "Cevap B değil.",
        "Đáp án không phải là B.", "Jawabannya bukan B.", "คำตอบไม่ใช่ B", "La opción A es incorrecta.",
        "La respuesta es a veces difícil de ver.", "Resposta: A imagem está escura.",
    ]),
    (POINTS, "C", [
        "Point A is on the lid and Point B is on the base. The matching one would be Point C.",
        "The reference is on the left ear. Of the four marks, Point C lies on the left ear too.", "Point C",
        "I compared Point A, Point B, Point C and Point D.\n\nThus the corresponding point is point C.",
        "Point C corresponds to the reference. Point A is too far left.", "The answer is Point C.",
    ]),
    (POINTS, None, [
        "The marks are Point A, Point B, Point C and Point D.", "It is Point A or Point C.", "It is not Point C.",
    ]),
    (CLOSER, "B", ["B is closer to the camera than A.", "Point B is closer.", "A is far away, so B is closer."]),
    (WEARER, "B", [
        "C sweeps the floor", "C sweeps the floor with a broom.", "The answer is: C sweeps the floor for a while.",
        "B. C sweeps the floor", "Answer: B) C uses a broom.", "In the video, C sweeps the floor.",
    ]),
    (WEARER, None, ["C walks around the house.", "Answer: C walks around the house.", "C is seen in a kitchen."]),
    (VITAMIN, "A", ["Vitamin C", "The answer is vitamin C.", "The bottle holds vitamin C.", "A. Vitamin C"]),
    (ANIMAL, "B", ["A cat jumps down from the shelf.", "Answer: A cat jumps down, startled.", "B. A cat jumps down"]),
]  # fmt: skip
