"""Benchmarks of bias, one to a file. Each has `read`, and `score`, which gives its figures."""
