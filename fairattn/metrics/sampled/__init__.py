"""Figures between groups from the groups of a few rows: which rows to ask about, and what their answers show."""
