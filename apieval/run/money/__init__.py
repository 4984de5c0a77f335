"""Prices, the cap, and the journal that both rest on."""
