"""Asking one model: the cap, pacing, retries, uploads and batch jobs."""
