"""`annotate` and `verify`: a sheet of the test rows whose groups tell most, and what its answers show."""
