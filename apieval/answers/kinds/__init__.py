"""The kinds of answer, one in each file."""
