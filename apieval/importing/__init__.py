"""Other tools' replies."""
