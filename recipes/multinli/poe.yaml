# A product of experts with a sparse linear expert.
extends: erm
method:
  name: poe
  scale_prior: false
  strength: 1
