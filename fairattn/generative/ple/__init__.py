"""Penalised likelihood estimation, and the checks of its bias."""
