"""`--protect` and the identity check."""
