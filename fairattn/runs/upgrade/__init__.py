"""The only place that knows what an earlier release stored, or by which rules it worked."""
