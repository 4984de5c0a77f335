"""From flags to effective settings, and to the provider, engine or cassette that will answer."""
