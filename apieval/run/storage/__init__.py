"""What is kept: a run's folder, the response cache and cassettes."""
