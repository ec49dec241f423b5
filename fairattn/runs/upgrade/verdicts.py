"""Moved. This file goes when nothing imports it."""

from fairattn.runs.upgrade.records import MAKING_AGAIN  # noqa: F401
