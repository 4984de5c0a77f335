"""Models behind the user's own server."""
