"""Debiased attention, and putting it into timm and Hugging Face models."""
