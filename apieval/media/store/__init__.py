"""What is known of each video, and its prepared media on disk."""
