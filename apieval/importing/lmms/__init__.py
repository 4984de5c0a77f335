"""Running lmms-eval's tasks. They bring the questions and the figures, and apieval does the asking."""
