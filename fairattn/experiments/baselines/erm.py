"""Empirical risk minimisation: the mean cross-entropy."""

from fairattn.experiments.method import Method
from fairattn.experiments.registry import register_method


@register_method("erm")
class ERM(Method):
    pass
