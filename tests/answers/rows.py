"""Ledger rows made directly."""

from apieval.answers.marking import KINDS


def row_of(kind, gold, reply, question="What is it?", options=(), status="answered", **marking):
    KINDS[kind].check_marking(marking)
    row = {"kind": kind, "gold": gold, "question": question, "options": list(options), "asked": []}
    return row | {"status": status, "reply": reply, "marking": marking}
