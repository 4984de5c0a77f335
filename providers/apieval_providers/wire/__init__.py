"""What the APIs share: HTTP, streams, errors and Chat Completions."""
