# Our best without group labels: a product of experts, in which a sparse model of single words takes the shortcuts.
extends: erm
method:
  name: poe
  penalty: 0.004 # leaves the expert about 20 words
  strength: 1.75
