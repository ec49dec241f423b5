"""Users' tables, from bytes to rows of cells."""
