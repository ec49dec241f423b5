"""Looking into a finished model: `diagnose`, `explain`, and examples of its groups."""
