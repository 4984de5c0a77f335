"""Evaluate video-language models through their APIs."""
