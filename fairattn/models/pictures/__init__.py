"""How a model reads pictures."""
