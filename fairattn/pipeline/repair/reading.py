"""Moved. This file goes when nothing imports it."""

from fairattn.pipeline.repair.encoder import ORIGINAL, read_original  # noqa: F401
