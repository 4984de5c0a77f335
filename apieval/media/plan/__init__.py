"""Which frames and cues a model gets. Pure arithmetic."""
