"""Leaderboards of the baselines."""
