"""Building a classifier by name, and storing it."""
