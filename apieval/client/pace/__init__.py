"""When and where a request may leave, and when it is tried again."""
