"""A run: its settings, plan and forecast, and each question on its way to a ledger row."""
