"""Decoding and encoding, in processes of their own. Only this package imports av."""
