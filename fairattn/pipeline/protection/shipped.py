"""Moved. This file goes when nothing imports it."""

from fairattn.pipeline.protection.identity import with_shipped_shares  # noqa: F401
