"""Empirical risk minimisation: the mean cross-entropy."""

from fairattn.training.method import Method, register_method


@register_method("erm")
class ERM(Method):
    pass
