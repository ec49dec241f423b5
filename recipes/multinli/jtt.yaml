# Just Train Twice, with the paper's weight for MultiNLI.
extends: erm
method:
  name: jtt
  first_epochs: 0.5
  upweight: 4
