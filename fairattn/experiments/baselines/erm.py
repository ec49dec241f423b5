"""Empirical risk minimisation: the mean cross-entropy."""

from fairattn.experiments.registry import register_method
from fairattn.training.method import Method


@register_method("erm")
class ERM(Method):
    pass
