"""The rows of the table. Each is a function that takes a `Rig` and yields its measures."""
