"""Moved. This file goes when nothing imports it."""

from fairattn.groups.named.mentions import Labelled  # noqa: F401
