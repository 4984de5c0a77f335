"""From replies to scores. Pure functions of ledger rows."""
