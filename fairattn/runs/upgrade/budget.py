"""Moved. This file goes when nothing imports it."""

from fairattn.runs.upgrade.records import earlier_default_budget  # noqa: F401
