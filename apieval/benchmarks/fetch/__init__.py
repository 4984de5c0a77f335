"""Downloading and unpacking a benchmark's data."""
