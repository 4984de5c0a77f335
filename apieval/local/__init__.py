"""Starting a local engine."""
