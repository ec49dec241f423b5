# Just Train Twice. The first model errs on half of the rows, so the paper's weight of 4 would swamp the rest.
extends: erm
method:
  name: jtt
  first_epochs: 0.2
  upweight: 1
