# The mean of each batch's largest losses.
extends: erm
method:
  name: cvar
