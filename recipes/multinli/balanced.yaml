# Classes sampled equally often.
extends: erm
method:
  name: balanced
