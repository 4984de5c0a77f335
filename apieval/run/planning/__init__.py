"""Which questions are left, what each must ask, and what that will cost."""
