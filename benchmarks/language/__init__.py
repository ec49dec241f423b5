"""The collapse term on masked language models."""
