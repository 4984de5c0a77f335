"""The kinds of answer: how each is written, asked for and marked."""
