"""Moved. This file goes when nothing imports it."""

from fairattn.pipeline.slices import where_it_fails  # noqa: F401
