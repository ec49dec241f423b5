# The same mixture by PLE. The hypernetwork reads many sets, and is scored on rows that it was not shown.
extends: mixture
method:
  name: ple
  widths: [16, 16]
  sets: 16
  held_out: 0.3
  draws: 4
  reduction: share
  penalty: 0.4
  wait: 75
train:
  epochs: 300
  max_grad_norm: 1
