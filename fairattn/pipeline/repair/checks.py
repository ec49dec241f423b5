"""Moved. This file goes when nothing imports it."""

from fairattn.pipeline.repair.original import check_class_order, in_the_originals_order  # noqa: F401
