"""Asking the questions: settings, plan, budget, pacing, cache and ledger."""
