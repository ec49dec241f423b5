"""Diffusing DeBias: its generated pictures, its amplifier and its two recipes."""

from fairattn.experiments.baselines.ddb import method

__all__ = ["method"]
