"""Repairs of models that were trained elsewhere."""
