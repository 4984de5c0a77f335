"""Facts about models: abilities, prices and families."""
