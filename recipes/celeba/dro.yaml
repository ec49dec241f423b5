# Chi-squared distributionally robust optimisation.
extends: erm
method:
  name: dro
