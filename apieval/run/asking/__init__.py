"""Sending requests, live or as batch jobs, and booking what comes back."""
