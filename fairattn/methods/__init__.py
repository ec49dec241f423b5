"""The training methods, one to a file. Importing this package registers them."""

from fairattn.methods import afr, arl, balanced, cvar, ddb, dfr, dro, erm, group_dro, jtt, kd, lff, poe, xrm

__all__ = ["afr", "arl", "balanced", "cvar", "ddb", "dfr", "dro", "erm", "group_dro", "jtt", "kd", "lff", "poe", "xrm"]
