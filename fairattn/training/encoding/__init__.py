"""Rows through the frozen layers, and the cache of what comes out."""
