"""Moved. This file goes when nothing imports it."""

from fairattn.pipeline.options import checked_quality, input_keys  # noqa: F401
