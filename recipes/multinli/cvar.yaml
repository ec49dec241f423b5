# The mean of each batch's largest losses. Below twice the error rate, alpha makes guessing the best answer.
extends: erm
method:
  name: cvar
  alpha: 0.9
