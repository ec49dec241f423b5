"""Moved. This file goes when nothing imports it."""

from fairattn.runs.upgrade.records import upgraded_words  # noqa: F401
