"""How a model reads texts."""
