# Learning from Failure.
extends: erm
method:
  name: lff
