"""From run folders to tables, plots and HTML. Nothing here imports torch."""
