"""Groups on arrays: their sources and uses, and the rule of selection. Nothing here knows a model, a file or torch."""
