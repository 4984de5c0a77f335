"""Calls that are sent as batch jobs."""
