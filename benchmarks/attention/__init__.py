"""The parts of debiased attention, one at a time."""
