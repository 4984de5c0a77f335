"""Runs side by side: rows, cells and charts as data."""
