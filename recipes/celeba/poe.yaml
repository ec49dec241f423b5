# A product of experts with a sparse linear expert.
extends: erm
method:
  name: poe
  scale_prior: false
  strength: 0.25
train:
  selection: worst_class # the rows against this expert are just the hard ones, on which the least trained model wins
