# A product of experts with a sparse linear expert.
extends: erm
method:
  name: poe
