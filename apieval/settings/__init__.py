"""What a user can set, and how it becomes the description of a run."""
