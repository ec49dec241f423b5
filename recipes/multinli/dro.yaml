# Chi-squared distributionally robust optimisation, with an alpha that fits the batch.
extends: erm
method:
  name: dro
  alpha: 0.8
