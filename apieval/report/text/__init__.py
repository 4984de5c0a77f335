"""Results as text: tables, the methods paragraph and submissions."""
