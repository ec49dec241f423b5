"""Published data sets that recipes name."""
