"""Recipes, `train`, `compare`, leaderboards and the field's baselines."""
