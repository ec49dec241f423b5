"""Moved. This file goes when nothing imports it."""

from fairattn.runs.predictions import read_inferred_groups, write_inferred_groups  # noqa: F401
