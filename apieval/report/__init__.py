"""Scores for people: tables, the submission and the HTML page."""
