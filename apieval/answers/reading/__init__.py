"""The patterns that find an answer in a model's reply."""
