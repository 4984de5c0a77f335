"""The types that every package shares, and pure functions of them."""
