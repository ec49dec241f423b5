"""Moved. This file goes when nothing imports it."""

from fairattn.runs.result import for_sharing  # noqa: F401
