"""Rows that belong together, and so are split and counted as one: copies, and the rows of one person or thing."""
