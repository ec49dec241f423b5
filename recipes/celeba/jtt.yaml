# Just Train Twice, with the paper's weight for CelebA.
extends: erm
method:
  name: jtt
  first_epochs: 1
  upweight: 50
