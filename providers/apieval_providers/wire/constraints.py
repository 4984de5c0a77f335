"""An answer format in the notations that servers constrain decoding with."""

import json

from apieval_providers.contract import AnswerFormat, Json


def json_schema(form: AnswerFormat, *, with_length: bool = True) -> Json:
    answer: Json = {"type": "string", "enum": list(form.symbols)}
    if form.length is not None:
        answer = {"type": "array", "items": answer}
        if with_length:
            answer |= {"minItems": form.length, "maxItems": form.length}
    return {"type": "object", "properties": {"answer": answer}, "required": ["answer"], "additionalProperties": False}


def regex(form: AnswerFormat) -> str:
    one = f"({'|'.join(form.symbols)})"
    return one if form.length is None else r"\[" + ", ".join([one] * form.length) + r"\]"


def grammar(form: AnswerFormat) -> str:
    root = "one" if form.length is None else '"[" ' + ' ", " '.join(["one"] * form.length) + ' "]"'
    return f"root ::= {root}\none ::= {' | '.join(map(json.dumps, form.symbols))}"
