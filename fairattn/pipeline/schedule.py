"""Moved. This file goes when nothing imports it."""

import sys

from fairattn.pipeline import limits

sys.modules[__name__] = limits
