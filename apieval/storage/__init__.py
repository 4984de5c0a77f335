"""What is kept: a run's folder, the response cache, cassettes and the spend journal."""
