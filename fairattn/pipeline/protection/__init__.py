"""`--protect`, and the identity check: attributes that are named in words."""
