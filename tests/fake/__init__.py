"""A strict stand-in for every provider, on loopback. All its responses are synthetic."""
