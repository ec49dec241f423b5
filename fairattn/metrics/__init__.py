"""The fairness audit. Nothing here imports torch."""
