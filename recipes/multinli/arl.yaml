# Adversarially Reweighted Learning.
extends: erm
method:
  name: arl
