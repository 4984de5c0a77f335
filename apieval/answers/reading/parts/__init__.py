"""Finding the parts of an answer in a reply: its markers, letters, list items and quantities."""
