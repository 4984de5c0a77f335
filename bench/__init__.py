"""Measures apieval beside a plain script and Inspect AI. Run it as `python -m bench`."""
