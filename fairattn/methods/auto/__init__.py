"""`auto`: plain models on one encoding, and a fairer last layer for the best of them."""

from fairattn.methods.auto.method import Auto

__all__ = ["Auto"]
