"""The makers' APIs, and gateways to them."""
