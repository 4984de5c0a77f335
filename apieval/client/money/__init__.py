"""What a call costs, and the cap."""
