"""Measurements behind the figures in docs/. Run them through the Makefile."""
