"""`auto`: several candidates on one encoding, and the best of them on validation."""

from fairattn.methods.auto.method import Auto

__all__ = ["Auto"]
