"""Wire formats of the model APIs that apieval speaks. Private: only `apieval` may rely on it."""
