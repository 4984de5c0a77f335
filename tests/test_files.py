import random

import pytest

from apieval.errors import ApievalError
from apieval.files import digest, digest_of_list, json_line, parse_own, read_text, read_toml

ASCII_ROWS = "b.mp4,How many people are in the room?,three\n" * 30
WESTERN = ["What’s there?", "Is it a café?", "Wie groß ist die Tür?", "¿Qué cae?", "Où est l’élève ?", "£5", "20 °C"]


@pytest.mark.parametrize(
    ("encoding", "questions"),
    [
        ("cp1252", WESTERN),
        ("utf-16", [*WESTERN, "什么掉了?"]),
        ("utf-8-sig", WESTERN),
        ("gbk", ["什么掉了?", "视频中的人在做什么？"]),
        ("shift_jis", ["何が落ちますか?", "動画の中で男性は何をしていますか？"]),
        ("cp949", ["무엇이 떨어지나요?"]),
        ("cp1251", ["Что падает?"]),
        ("cp1250", ["Co się dzieje na końcu? Łódź płynie"]),
    ],
)
def test_a_file_reads_as_its_utf_8_twin(tmp_path, encoding, questions):
    for question in questions:
        for padding in ("", ASCII_ROWS):
            text = f"video,question,answer\n{padding}a.mp4,{question},x\n"
            (tmp_path / "q.csv").write_bytes(text.replace("\n", "\r\n").encode(encoding))
            assert read_text(tmp_path / "q.csv") == text


def test_utf_8_is_never_taken_for_anything_else(tmp_path):
    dice = random.Random(0)
    pieces = ['<meta charset="windows-1252">', "# coding: latin-1\n", "\x1b$B", "\0", "~{", "GIF89a", "BM", " ", "a"]
    for _ in range(200):
        rare = [chr(dice.choice([dice.randrange(0x80, 0xD800), dice.randrange(0x10000, 0x20000)])) for _ in range(3)]
        text = "".join(dice.choices([*pieces, *rare, "é"], k=dice.randrange(12)))
        (tmp_path / "q.txt").write_bytes(text.encode())
        assert read_text(tmp_path / "q.txt") == text


def test_a_file_in_two_encodings_is_refused(tmp_path):
    (tmp_path / "q.csv").write_bytes("a café ’s été\n".encode() * 5 + "café\n".encode("cp1252"))
    with pytest.raises(ApievalError, match="Save it as UTF-8"):
        read_text(tmp_path / "q.csv")


@pytest.mark.parametrize("written", [r"C:\Users\me\q.csv", r"C:\data\q.csv"])
def test_toml_explains_the_backslashes_of_a_windows_path(tmp_path, written):
    (tmp_path / "b.toml").write_text(f'annotations = "{written}"')
    with pytest.raises(ApievalError, match=r"line 1.*backslash.*Windows path"):
        read_toml(tmp_path / "b.toml")
    (tmp_path / "b.toml").write_text(f"annotations = '{written}'", encoding="utf-16")
    assert read_toml(tmp_path / "b.toml") == {"annotations": written}


@pytest.mark.parametrize("count", [0, 1, 1000, 1001, 2500])
def test_a_list_has_one_digest_whole_or_in_parts(count):
    items = [[number, "é", {"b": None, "a": (0.5,)}] for number in range(count)]
    assert digest_of_list(iter(items)) == digest(items)


@pytest.mark.parametrize("value", ["é\0", "\ud83d", float("inf"), 0.1 + 0.2, 1e22, -0.0, 10**30, [{"a": None}]])
def test_our_own_json_reads_back_as_it_was(value):
    line = json_line({"value": value})
    for data in (line, b"\xef\xbb\xbf" + line):
        assert repr(parse_own(data)) == repr({"value": value})
