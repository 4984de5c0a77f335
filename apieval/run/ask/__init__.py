"""Taking questions through their calls."""
