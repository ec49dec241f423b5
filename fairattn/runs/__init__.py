"""The run folder: claiming it, and the formats of its files. Nothing here imports torch."""
